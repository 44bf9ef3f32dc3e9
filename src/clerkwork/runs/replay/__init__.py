"""Run workflow code against its recorded events."""
