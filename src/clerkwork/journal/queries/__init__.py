"""Reads and writes of the journal's tables, each a plain function of a `Transaction`."""
