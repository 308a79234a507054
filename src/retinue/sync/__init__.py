"""The same API, blocking: for scripts, and for frameworks with no event loop."""

from retinue.sync.handles import App, Session, Turn

__all__ = ["App", "Session", "Turn"]
