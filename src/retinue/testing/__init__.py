"""Test your experts without a key or a network."""

from retinue.collector import collector_paused as _collector_paused

with _collector_paused():  # These import pydantic-ai.
    from retinue.testing.clock import ManualClock
    from retinue.testing.crash import Crash
    from retinue.testing.forwarding import fast_forward
    from retinue.testing.replaying import ReplayModel, replay
    from retinue.testing.scripted import Request, ScriptedModel, call, think

__all__ = [
    "Crash",
    "ManualClock",
    "ReplayModel",
    "Request",
    "ScriptedModel",
    "call",
    "fast_forward",
    "replay",
    "think",
]
