"""Measurements of speed and size. docs/performance.md has the figures and the method."""
