"""Detect, wrap and redact secrets."""
