-- What outlives sessions. A record of any kind is one row of `records`; `body` is the whole of it.

CREATE TABLE records (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    tenant TEXT NOT NULL,
    kind TEXT NOT NULL,
    parent TEXT NOT NULL,
    handle BLOB,
    revision INTEGER NOT NULL,
    created_at REAL NOT NULL,
    archived_at REAL,
    expires_at REAL,
    body BLOB NOT NULL
);
CREATE INDEX records_in_order ON records (tenant, kind, key);
CREATE INDEX records_by_parent ON records (parent, kind, key);
CREATE UNIQUE INDEX records_by_handle ON records (tenant, kind, handle) WHERE handle IS NOT NULL;
CREATE INDEX records_expiring ON records (kind, expires_at) WHERE expires_at IS NOT NULL;

-- `part` is empty for a credential's own secret, and otherwise names a companion.
CREATE TABLE secrets (
    id TEXT NOT NULL,
    part TEXT NOT NULL,
    tenant TEXT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (id, part)
);

-- Every version of every entry. `latest` marks those that are a store's present content.
CREATE TABLE memory_versions (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    tenant TEXT NOT NULL,
    store TEXT NOT NULL,
    entry TEXT NOT NULL,
    number INTEGER NOT NULL,
    latest INTEGER NOT NULL,
    operation TEXT NOT NULL,
    author TEXT,
    created_at REAL NOT NULL,
    path BLOB,
    body BLOB NOT NULL,
    content BLOB
);
CREATE UNIQUE INDEX memory_by_path ON memory_versions (store, path) WHERE latest = 1;
CREATE UNIQUE INDEX memory_by_entry ON memory_versions (entry, number);
CREATE INDEX memory_in_order ON memory_versions (store, key);
CREATE INDEX memory_once_at ON memory_versions (store, path, number);

CREATE TABLE manifests (
    session_id TEXT NOT NULL,
    revision INTEGER NOT NULL,
    tenant TEXT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (session_id, revision)
);

-- Sessions whose workspace has been built, so that a missing one is known to be lost.
CREATE TABLE workspaces (
    session_id TEXT NOT NULL PRIMARY KEY,
    tenant TEXT NOT NULL
);
