"""Leave dispatch, timers and liveness to a Temporal cluster. The journal stays the record."""
