"""Tools, which go through an `Exchange` as model calls do."""
