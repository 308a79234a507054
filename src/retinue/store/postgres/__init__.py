"""PostgreSQL behind the same protocol as SQLite. Importing this needs the `cluster` extra."""
