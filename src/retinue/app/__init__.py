"""App, Session and Turn: the public API, and the only place that wires implementations."""
