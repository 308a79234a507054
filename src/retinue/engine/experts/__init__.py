"""Definitions as a process runs them."""
