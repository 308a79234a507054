"""App, Session and Turn: the public API."""
