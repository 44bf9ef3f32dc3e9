"""Guards: the checks that an agent puts on messages, calls, results and replies."""
