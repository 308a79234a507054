"""Memory stores, their entries and those entries' versions."""
