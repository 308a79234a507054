"""Stored agents, which any protocol can run: their definitions, and the experts that they make."""
