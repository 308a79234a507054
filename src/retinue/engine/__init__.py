"""Drives sessions: the commit path, the run loop, live output and the reconciler."""
