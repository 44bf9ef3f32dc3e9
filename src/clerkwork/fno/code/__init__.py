"""Finding the code that a description names, within what the caller allows."""
