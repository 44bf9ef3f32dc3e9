"""Seal secrets in the journal, and erase data from it."""
