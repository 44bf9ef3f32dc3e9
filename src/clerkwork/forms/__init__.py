"""Questions and replies, all derived from a contract. This layer does no I/O."""
