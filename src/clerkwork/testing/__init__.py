"""Helpers for your own tests."""

from clerkwork.agents.pieces import Call
from clerkwork.testing.scratch import ScratchClerk
from clerkwork.testing.scripted import ScriptedModel

__all__ = ["Call", "ScratchClerk", "ScriptedModel"]
