-- ../sqlite/2.sql explains these.

ALTER TABLE events ADD COLUMN checksum BIGINT NOT NULL DEFAULT 0;
-- Without a default, a process that still writes format 1 is refused.
ALTER TABLE events ALTER COLUMN checksum DROP DEFAULT;

ALTER TABLE runs ADD COLUMN reached INTEGER NOT NULL DEFAULT 0;

CREATE TABLE secret_events (
    scope TEXT COLLATE "C" NOT NULL,
    place BIGINT NOT NULL,
    position BIGINT NOT NULL,
    question TEXT,
    digests BYTEA,
    erased DOUBLE PRECISION,
    PRIMARY KEY (scope, place)
);
CREATE INDEX secret_digests ON secret_events (erased) WHERE erased IS NOT NULL;
INSERT INTO secret_events (scope, place, position, question)
SELECT coalesce('conversation:' || top.conversation, 'run:' || top.id),
    row_number() OVER (ORDER BY events.position), events.position, NULL
FROM events JOIN runs ON runs.number = events.position >> 32
JOIN runs AS top ON top.id = coalesce(runs.root, runs.id) WHERE events.sealed IS NOT NULL;

CREATE INDEX attributes_in_any_case ON attributes (lower(key), lower(value), run)
    WHERE substr(key, 1, 1) <> '$';
