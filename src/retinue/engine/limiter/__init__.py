"""Keeping every process on a database within the limits of a model or a provider."""
