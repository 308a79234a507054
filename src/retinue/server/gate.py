"""The former home of `keyed_router`, which `health.py` still imports."""

from retinue.server.auth import keyed_router as keyed_router
