-- Damage is noticed. `migrating.py` fills in both columns for what format 1 stored.

-- See `checksums.py`.
ALTER TABLE events ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0;

-- The run's last event when it was created or last had to wait. With `mail` and `ending` it shows
-- that events are missing from the end, and costs a step no write.
ALTER TABLE runs ADD COLUMN reached INTEGER NOT NULL DEFAULT 0;

-- Where a conversation's or a run tree's secrets are, so that each of its runs can recognise them.
CREATE TABLE secret_events (
    scope TEXT NOT NULL,        -- 'conversation:ID', or else 'run:ID' of the root
    place INTEGER NOT NULL,     -- rises within the scope, in the order of commits
    position INTEGER NOT NULL,  -- a sealed event, or the start of a run that asked for a secret
    question TEXT,              -- the id of the question, in the second case
    digests BLOB,               -- sealed; they stand for the event's secrets once it is erased
    erased REAL,                -- when that was, while there are digests
    PRIMARY KEY (scope, place)
) WITHOUT ROWID;
CREATE INDEX secret_digests ON secret_events (erased) WHERE erased IS NOT NULL;
INSERT INTO secret_events (scope, place, position, question)
SELECT coalesce('conversation:' || top.conversation, 'run:' || top.id),
    row_number() OVER (ORDER BY events.position), events.position, NULL
FROM events JOIN runs ON runs.number = events.position >> 32
JOIN runs AS top ON top.id = coalesce(runs.root, runs.id) WHERE events.sealed IS NOT NULL;

-- For the console's search. Our own attributes, which begin with `$`, are matched exactly.
CREATE INDEX attributes_in_any_case ON attributes (lower(key), lower(value), run)
    WHERE substr(key, 1, 1) <> '$';

-- What channels have received and must send. See `outbox/deliveries.py`.
CREATE TABLE deliveries (
    number INTEGER PRIMARY KEY,
    channel TEXT NOT NULL,
    id TEXT NOT NULL,
    kind TEXT NOT NULL,
    lane TEXT NOT NULL,
    run TEXT,
    conversation TEXT,
    data TEXT NOT NULL,
    sealed BLOB,
    principal TEXT,
    sender TEXT,
    created REAL NOT NULL,
    sent REAL,
    due REAL,                   -- when it is next tried, or NULL once it is done
    tries INTEGER NOT NULL,
    UNIQUE (channel, id)
);
CREATE INDEX deliveries_due ON deliveries (channel, due, number) WHERE due IS NOT NULL;
CREATE INDEX deliveries_in_order ON deliveries (channel, lane, number) WHERE due IS NOT NULL;
CREATE INDEX deliveries_given_up ON deliveries (number) WHERE tries < 0;
CREATE INDEX deliveries_by_run ON deliveries (run) WHERE run IS NOT NULL;
CREATE INDEX deliveries_by_conversation ON deliveries (conversation, number)
    WHERE conversation IS NOT NULL;
CREATE INDEX deliveries_by_sender ON deliveries (sender, created) WHERE sender IS NOT NULL;
