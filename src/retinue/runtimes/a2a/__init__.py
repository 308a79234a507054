"""The runtime in which one step is one task of a remote A2A agent."""

from retinue.runtimes.a2a.runtime import A2A

__all__ = ["A2A"]
