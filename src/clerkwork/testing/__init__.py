"""Helpers for your own tests."""

from clerkwork.agents.pieces import Call
from clerkwork.testing.scripted import ScriptedModel

__all__ = ["Call", "ScriptedModel"]
