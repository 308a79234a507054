"""The work that the run loop starts: steps and calls. Each ends by committing its outcome."""
