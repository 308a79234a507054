-- Which session a stored response holds content of, so that deleting the session can erase it.
ALTER TABLE idempotency_keys ADD COLUMN session TEXT;
CREATE INDEX idempotency_keys_by_session ON idempotency_keys (session) WHERE session IS NOT NULL;
