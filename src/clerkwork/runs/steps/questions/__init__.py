"""Steps that ask a person, and read the reply."""
