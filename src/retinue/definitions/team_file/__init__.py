"""The team file: YAML that declares what the Python API does."""
