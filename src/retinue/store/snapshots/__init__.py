"""Workspaces in storage: each change is a snapshot, which a fact names."""
