"""Builds what a manifest says, and confines what is done there."""
