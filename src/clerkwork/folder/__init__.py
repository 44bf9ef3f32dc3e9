"""An agent folder on disk, as functions, workflows and agents."""
