"""The main agent, served over the Agent2Agent protocol."""
