"""`Clerk` and `Run`, the handles that users hold."""
