-- Damage is noticed. `migrating.py` fills in both columns for what format 1 stored.

-- See `checksums.py`.
ALTER TABLE events ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0;

-- The run's last event when it was created or last had to wait. With `mail` and `ending` it shows
-- that events are missing from the end, and costs a step no write.
ALTER TABLE runs ADD COLUMN reached INTEGER NOT NULL DEFAULT 0;
