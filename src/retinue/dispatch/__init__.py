"""Who drives a session, and when."""
