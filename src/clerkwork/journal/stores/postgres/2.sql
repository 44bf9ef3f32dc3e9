-- ../sqlite/2.sql explains these.

ALTER TABLE events ADD COLUMN checksum BIGINT NOT NULL DEFAULT 0;
-- Without a default, a process that still writes format 1 is refused.
ALTER TABLE events ALTER COLUMN checksum DROP DEFAULT;

ALTER TABLE runs ADD COLUMN reached INTEGER NOT NULL DEFAULT 0;
