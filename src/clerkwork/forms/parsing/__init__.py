"""Read values as people type them."""
