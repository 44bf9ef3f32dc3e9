"""Find the pieces of a prompt that cause an answer."""
