"""Work that must leave the journal at least once: Temporal's signals, and channels' messages."""
