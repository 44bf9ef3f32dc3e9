"""One call of a function: what it does next, and doing it."""
