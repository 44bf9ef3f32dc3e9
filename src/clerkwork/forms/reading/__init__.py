"""What a person's line means. A reader points at words, and the code here decides."""
