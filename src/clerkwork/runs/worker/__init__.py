"""Claim runs, execute their steps and write their events."""
