"""Telling listeners of what has been committed."""
