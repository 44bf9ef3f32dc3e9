"""The HTTP that carries a provider's streamed reply."""
