"""Carrying a tape into threads, pools and processes."""
