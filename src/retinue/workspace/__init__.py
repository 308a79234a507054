"""Builds what a manifest says, and confines what runs in it."""
