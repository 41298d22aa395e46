"""Replies, written as each provider would send them."""
