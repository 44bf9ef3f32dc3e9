"""An agent's functions as a provider is shown them, and the model's calls read back."""
