"""Try a fix on the recorded call that went wrong."""
