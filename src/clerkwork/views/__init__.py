"""A run as people follow it, derived from its events."""
