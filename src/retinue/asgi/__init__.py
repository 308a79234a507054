"""Retinue's routes and its console, inside your own FastAPI or Starlette app."""

from retinue.asgi.access import Access
from retinue.asgi.mounting import router

__all__ = ["Access", "router"]
