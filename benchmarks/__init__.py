"""Measurements of speed and size. docs/explanation/performance.md has the figures and method."""
