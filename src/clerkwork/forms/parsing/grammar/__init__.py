"""Find numbers, dates, times and durations in a line, in one language at a time."""
