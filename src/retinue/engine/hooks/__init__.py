"""Asking an expert's hooks, and turning their answers into rulings for the core to record."""
