"""Dispatch among many machines. Importing this needs the `cluster` extra."""
