CREATE TABLE api_keys (
    id TEXT PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    requests_per_minute INTEGER,
    open_streams INTEGER,
    created_at REAL NOT NULL,
    revoked_at REAL
);

CREATE TABLE idempotency_keys (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    request BLOB NOT NULL,
    response BLOB NOT NULL,
    created_at REAL NOT NULL,
    PRIMARY KEY (tenant, name)
);
CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created_at);

-- What a session has over HTTP and not in the library: a title, its agent as it was, and the like.
CREATE TABLE session_details (
    id TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,
    body BLOB NOT NULL
);
