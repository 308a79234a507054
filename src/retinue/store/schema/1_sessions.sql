-- `facts`, `client_ids` and the binding in `sessions` are the truth. The rest of `sessions`, and
-- the other tables, index them.

CREATE TABLE sessions (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    tenant TEXT NOT NULL,
    route TEXT NOT NULL,
    root TEXT NOT NULL,
    binding BLOB NOT NULL,
    holder TEXT,
    epoch INTEGER NOT NULL,
    head INTEGER NOT NULL,
    floor INTEGER NOT NULL,
    checkpoint BLOB NOT NULL,
    phase TEXT NOT NULL,
    wake_at REAL,
    updated_at REAL NOT NULL
);
CREATE INDEX sessions_due ON sessions (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX sessions_by_tenant ON sessions (tenant, key);

CREATE TABLE labels (
    name TEXT NOT NULL,
    digest BLOB NOT NULL,
    session INTEGER NOT NULL,
    PRIMARY KEY (session, name)
) WITHOUT ROWID;
CREATE INDEX labels_by_value ON labels (name, digest, session);

-- To save room, `turn` is NULL for a root run, and `thread` is '' for the session's `root` thread.
CREATE TABLE facts (
    session INTEGER NOT NULL,
    position INTEGER NOT NULL,
    commit_id INTEGER,
    at REAL NOT NULL,
    turn TEXT,
    thread TEXT NOT NULL,
    run TEXT NOT NULL,
    body BLOB,
    blob TEXT
);
CREATE UNIQUE INDEX facts_in_order ON facts (session, position);
CREATE INDEX facts_by_thread ON facts (session, thread, position);

CREATE TABLE threads (
    session INTEGER NOT NULL,
    id TEXT NOT NULL,
    opened INTEGER NOT NULL,
    thread BLOB NOT NULL,
    task BLOB,
    summary INTEGER,
    PRIMARY KEY (session, id)
) WITHOUT ROWID;

CREATE TABLE runs (
    session INTEGER NOT NULL,
    id TEXT NOT NULL,
    thread TEXT NOT NULL,
    request_id TEXT,
    opened INTEGER NOT NULL,
    ended INTEGER,
    PRIMARY KEY (session, id)
) WITHOUT ROWID;
CREATE UNIQUE INDEX runs_by_request ON runs (session, request_id) WHERE request_id IS NOT NULL;

CREATE TABLE tickets (
    key INTEGER PRIMARY KEY,
    session INTEGER NOT NULL,
    id TEXT NOT NULL,
    opened INTEGER NOT NULL,
    closed INTEGER,
    UNIQUE (session, id)
);
CREATE INDEX tickets_open ON tickets (key) WHERE closed IS NULL;

-- Ids that a front end chose for its requests and messages, each with the place where it took
-- effect. An edge writes them, in the same transaction as the effect.
CREATE TABLE client_ids (
    session INTEGER NOT NULL,
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    turn TEXT NOT NULL,
    floor INTEGER NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (session, kind, id)
) WITHOUT ROWID;
