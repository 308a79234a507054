-- Which session a stored response holds content of, so that deleting the session can erase it.
ALTER TABLE idempotency_keys ADD COLUMN session TEXT;
CREATE INDEX idempotency_keys_by_session ON idempotency_keys (session) WHERE session IS NOT NULL;

-- A process of format 4 knows nothing of `reader`, and checks the format only as it starts. With
-- this column under another name, one that is still running can neither load a session nor commit.
ALTER TABLE sessions RENAME COLUMN checkpoint TO state;
ALTER TABLE sessions ADD COLUMN reader INTEGER NOT NULL DEFAULT 5;

-- Of the key that `open_session` finds the session by.
ALTER TABLE sessions ADD COLUMN key_digest BLOB;
CREATE UNIQUE INDEX sessions_by_key ON sessions (tenant, key_digest) WHERE key_digest IS NOT NULL;

-- `retention` is the session's own, in seconds. It has not been idle since before `idle_from`, which
-- only the sweep moves on: an index on `updated_at` would have to be written by every commit.
ALTER TABLE sessions ADD COLUMN retention REAL;
ALTER TABLE sessions ADD COLUMN idle_from REAL;
UPDATE sessions SET idle_from = updated_at WHERE phase != 'deleted';
CREATE INDEX sessions_by_expiry ON sessions ((idle_from + retention)) WHERE retention IS NOT NULL;
CREATE INDEX sessions_by_idleness ON sessions (idle_from) WHERE retention IS NULL;

-- Deletions under way. One is `erased` once its rows and files are gone, and then stays only if it
-- waits for a `scrub` of the database's file.
CREATE TABLE deletions (
    session_id TEXT PRIMARY KEY,
    scrub INTEGER NOT NULL,
    erased INTEGER NOT NULL
) WITHOUT ROWID;

-- What all processes have used of each provider's limits, and the runs that wait for their turn.
CREATE TABLE model_ledgers (
    provider TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    ledger BLOB NOT NULL
) WITHOUT ROWID;
CREATE TABLE model_queue (
    session_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    tenant TEXT NOT NULL,
    round INTEGER NOT NULL,
    since REAL NOT NULL,
    tokens INTEGER NOT NULL,
    holder TEXT,
    expires_at REAL NOT NULL,
    PRIMARY KEY (session_id, run_id, provider)
) WITHOUT ROWID;
CREATE INDEX model_queue_in_order ON model_queue (provider, model, round, since);
CREATE INDEX model_queue_by_tenant ON model_queue (provider, tenant, model, round);

-- The root thread's facts are most of a log, and `facts_in_order` serves for those.
DROP INDEX facts_by_thread;
CREATE INDEX facts_by_thread ON facts (session, thread, position) WHERE thread != '';

-- What a listener has yet to be told of a session: the facts past `delivered`, up to `head`. There
-- is a row only while it is behind. A row with a `given_up` cursor is for that one fact, and has no
-- `due_at` until it is to be sent again. A row with a `notice` is for an event of no session, which
-- is in no log: it holds the event, and has the event's id in place of a session's.
CREATE TABLE deliveries (
    session_id TEXT NOT NULL,
    listener TEXT NOT NULL,
    given_up INTEGER NOT NULL DEFAULT 0,
    delivered INTEGER NOT NULL,
    head INTEGER NOT NULL,
    due_at REAL,
    failing_since REAL,
    error TEXT,
    notice BLOB,
    PRIMARY KEY (session_id, listener, given_up)
) WITHOUT ROWID;
CREATE INDEX deliveries_due ON deliveries (listener, due_at);

-- In the database, so that a process that knows of no listener still owes them its commits.
CREATE TRIGGER session_created AFTER INSERT ON sessions FOR EACH ROW
WHEN EXISTS (SELECT 1 FROM records WHERE tenant = NEW.tenant AND kind = 'listener') BEGIN
    INSERT INTO deliveries (session_id, listener, delivered, head, due_at)
    SELECT NEW.id, id, 0, NEW.head, NEW.updated_at FROM records
    WHERE tenant = NEW.tenant AND kind = 'listener';
END;
CREATE TRIGGER session_moved AFTER UPDATE OF head ON sessions FOR EACH ROW
WHEN EXISTS (SELECT 1 FROM records WHERE tenant = NEW.tenant AND kind = 'listener') BEGIN
    INSERT INTO deliveries (session_id, listener, delivered, head, due_at)
    SELECT NEW.id, id, OLD.head, NEW.head, NEW.updated_at FROM records
    WHERE tenant = NEW.tenant AND kind = 'listener' AND NEW.head > OLD.head
    ON CONFLICT (session_id, listener, given_up) DO UPDATE SET head = excluded.head;
END;

-- These have small rows, which are found by their keys, and so need one tree each and not two.
ALTER TABLE workspaces RENAME TO workspaces_4;
CREATE TABLE workspaces (
    session_id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO workspaces SELECT * FROM workspaces_4;
DROP TABLE workspaces_4;

ALTER TABLE sign_ins RENAME TO sign_ins_4;
CREATE TABLE sign_ins (
    digest BLOB PRIMARY KEY,
    sealed_key BLOB NOT NULL,
    expires_at REAL NOT NULL
) WITHOUT ROWID;
INSERT INTO sign_ins SELECT * FROM sign_ins_4;
DROP TABLE sign_ins_4;

ALTER TABLE secrets RENAME TO secrets_4;
CREATE TABLE secrets (
    id TEXT NOT NULL,
    part TEXT NOT NULL,
    tenant TEXT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (id, part)
) WITHOUT ROWID;
INSERT INTO secrets SELECT * FROM secrets_4;
DROP TABLE secrets_4;

ALTER TABLE api_keys RENAME TO api_keys_4;
CREATE TABLE api_keys (
    id TEXT PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    requests_per_minute INTEGER,
    open_streams INTEGER,
    created_at REAL NOT NULL,
    revoked_at REAL
) WITHOUT ROWID;
INSERT INTO api_keys SELECT * FROM api_keys_4;
DROP TABLE api_keys_4;

ALTER TABLE manifests RENAME TO manifests_4;
CREATE TABLE manifests (
    session_id TEXT NOT NULL,
    revision INTEGER NOT NULL,
    tenant TEXT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (session_id, revision)
) WITHOUT ROWID;
INSERT INTO manifests SELECT * FROM manifests_4;
DROP TABLE manifests_4;

ALTER TABLE session_details RENAME TO session_details_4;
CREATE TABLE session_details (
    id TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,
    body BLOB NOT NULL
) WITHOUT ROWID;
INSERT INTO session_details SELECT * FROM session_details_4;
DROP TABLE session_details_4;

-- As in the binding. A session's first fact has the same time.
ALTER TABLE sessions ADD COLUMN created_at REAL;
UPDATE sessions SET created_at = (SELECT at FROM facts WHERE session = key AND position = 1);
CREATE INDEX sessions_by_age ON sessions (tenant, created_at);

-- A key with an environment is its workers', and opens nothing else.
ALTER TABLE api_keys ADD COLUMN environment TEXT;
