"""What was found, as data, lines and a page."""
