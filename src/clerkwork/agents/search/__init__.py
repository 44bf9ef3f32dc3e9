"""Find the passages and functions that bear on a query."""
