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
);

-- When the file was last rewritten: one row at most.
CREATE TABLE scrubs (at REAL NOT NULL);
