"""The routers of every protocol. A new protocol gets a folder beside this file, and a word here."""

from importlib import import_module

from fastapi import APIRouter

PROTOCOLS = "managed", "native", "ag_ui", "ai_sdk", "a2a", "mcp", "console"

ROUTERS: list[APIRouter] = [
    router for name in PROTOCOLS for router in import_module(f"{__package__}.{name}.routes").ROUTERS
]
