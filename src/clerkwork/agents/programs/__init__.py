"""Python that a model writes, whose calls are the agent's own steps."""
