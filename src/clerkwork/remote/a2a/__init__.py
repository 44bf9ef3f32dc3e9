"""Another agent, reached over the Agent2Agent protocol, as a function."""
