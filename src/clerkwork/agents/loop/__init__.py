"""The loop of model calls and function calls that an agent's run executes."""
