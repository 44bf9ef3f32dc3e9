-- A run is its events. Every other table is an index over them, or bookkeeping for workers.

CREATE TABLE events (
    -- The run's number in the high 32 bits and the event's in the low: one b-tree, in run order.
    position INTEGER PRIMARY KEY,
    type TEXT NOT NULL,
    at REAL NOT NULL,
    data TEXT NOT NULL,         -- JSON, with each secret masked
    sealed BLOB                 -- the secrets and their places, encrypted
);

CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,         -- function, workflow or agent
    needs TEXT NOT NULL,        -- the name that a worker must know to find this run's code
    root TEXT,                  -- NULL in a run without a parent
    lineage TEXT NOT NULL,      -- the ids of its ancestors, root first, separated by spaces
    principal TEXT,
    conversation TEXT,
    priority INTEGER NOT NULL,
    created REAL NOT NULL,
    updated REAL NOT NULL,
    transient INTEGER NOT NULL, -- 1 if its data is to be erased when it ends
    phase TEXT NOT NULL,        -- running, sleeping, completed, failed or cancelled
    asking INTEGER NOT NULL DEFAULT 0,      -- open questions, its descendants' included
    problem TEXT,               -- why it, or a descendant, has stalled
    stalled TEXT,               -- the id of the run that has
    worker TEXT,                -- who holds its lease
    due REAL,                   -- when it next has work: 0 for now, NULL for when mail comes
    mail INTEGER NOT NULL DEFAULT 0,        -- the last event written by anyone but its worker
    ending INTEGER,             -- the event that ended it
    erased TEXT,                -- once its data is gone: a keyed digest of how it was started
    status TEXT GENERATED ALWAYS AS (
        CASE WHEN ending IS NULL AND (asking > 0 OR problem IS NOT NULL) THEN 'waiting' ELSE phase END
    ) VIRTUAL
);
CREATE INDEX runs_by_status ON runs (status, number);
CREATE INDEX runs_by_worker ON runs (worker) WHERE worker IS NOT NULL;
CREATE INDEX runs_due ON runs (priority DESC, due, number) WHERE worker IS NULL AND due IS NOT NULL;
CREATE INDEX runs_stalled ON runs (needs) WHERE problem IS NOT NULL;
CREATE INDEX runs_by_root ON runs (root, status) WHERE root IS NOT NULL;
CREATE INDEX runs_by_principal ON runs (principal, number) WHERE principal IS NOT NULL;
CREATE INDEX runs_by_conversation ON runs (conversation, number) WHERE conversation IS NOT NULL;
CREATE INDEX runs_erased_by_conversation ON runs (conversation)
    WHERE conversation IS NOT NULL AND erased IS NOT NULL;
CREATE INDEX runs_in_turn ON runs (conversation, number)
    WHERE conversation IS NOT NULL AND ending IS NULL;

CREATE TABLE attributes (
    run INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (run, key)
) WITHOUT ROWID;
CREATE INDEX attributes_by_value ON attributes (key, value, run);

-- Open questions only. Deleting a row is how one reply wins over another.
CREATE TABLE questions (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    run TEXT NOT NULL,
    root TEXT NOT NULL,
    step TEXT NOT NULL,
    data TEXT NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0,
    notify REAL                 -- when to tell someone next, or NULL once they have been told
);
CREATE INDEX questions_by_root ON questions (root);
CREATE INDEX questions_to_notify ON questions (notify) WHERE notify IS NOT NULL;

-- What higher layers keep about a run and find by scope: manifests, memories, probes.
CREATE TABLE records (
    number INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    scope TEXT NOT NULL,
    key TEXT NOT NULL,
    data TEXT NOT NULL,
    UNIQUE (scope, key)
);
CREATE INDEX records_by_run ON records (run);

-- Calls that hold a place under a concurrency limit, or wait for one.
CREATE TABLE permits (
    number INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    step TEXT NOT NULL,
    scope TEXT NOT NULL,
    capacity INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    granted INTEGER NOT NULL,   -- 1 or 0, less 2 while its run is stalled
    UNIQUE (run, step)
);
CREATE INDEX permits_in_order ON permits (scope, granted, priority DESC, number);

CREATE TABLE workers (id TEXT PRIMARY KEY, expires REAL NOT NULL);

CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
