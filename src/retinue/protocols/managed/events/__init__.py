"""A session's events: those that a client sends, and those that it reads."""
