"""A function: a contract and a callable."""
