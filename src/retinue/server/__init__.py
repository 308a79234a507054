"""What the protocols share: hosting, keys, limits, errors, idempotency and stored agents."""
