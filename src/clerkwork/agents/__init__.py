"""Agents: prompts made of tracked pieces, a model, and the durable loop between them."""
