-- A hub holds who may speak or look, and the last thing that each machine said.

CREATE TABLE tokens (
    role TEXT NOT NULL,             -- machine or reader
    name TEXT NOT NULL,
    digest TEXT NOT NULL UNIQUE,    -- SHA-256 of the token, which is 256 random bits
    created REAL NOT NULL,
    PRIMARY KEY (role, name)
);

CREATE TABLE snapshots (
    machine TEXT PRIMARY KEY,
    taken_at REAL NOT NULL,         -- by the machine's clock
    received_at REAL NOT NULL,      -- by the hub's
    digest TEXT NOT NULL,
    shares_agents INTEGER NOT NULL,
    truncated INTEGER NOT NULL,
    counts TEXT NOT NULL            -- JSON: how many agents have each activity
);

-- Grouped by activity, so that a page of the view reads little more than it shows.
CREATE TABLE agents (
    machine TEXT NOT NULL,
    activity TEXT NOT NULL,
    records TEXT NOT NULL,          -- a JSON list
    PRIMARY KEY (machine, activity)
);
