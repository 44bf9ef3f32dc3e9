"""Contracts: JSON Schema plus relations between fields. This layer does no I/O."""
