"""Decide what to ask next, and what a reply does to the values."""
