"""The runtime in which one step is one prompt to an Agent Client Protocol harness."""

from retinue.runtimes.acp.runtime import ACP

__all__ = ["ACP"]
