"""The databases that can hold a journal."""
