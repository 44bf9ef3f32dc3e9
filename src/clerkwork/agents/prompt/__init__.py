"""The pieces of a prompt: where they come from, and how they are stored and read back."""
