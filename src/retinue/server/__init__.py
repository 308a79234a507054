"""The HTTP edge: authentication, idempotency and projection. It decides nothing."""
