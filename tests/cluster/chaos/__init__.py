"""Real servers and workers under faults, and a checker for what they must still get right.

Run `python -m tests.cluster.chaos --help`.
"""
