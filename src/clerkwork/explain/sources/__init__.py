"""The recorded model calls that are examined, and their replays."""
