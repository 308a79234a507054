"""Test your experts without a key or a network."""

from retinue.testing.scripted import Request, ScriptedModel, call, think

__all__ = ["Request", "ScriptedModel", "call", "think"]
