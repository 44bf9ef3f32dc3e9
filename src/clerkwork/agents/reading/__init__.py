"""Work out what a person's words mean."""
