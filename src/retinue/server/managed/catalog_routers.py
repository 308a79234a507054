"""The routes for what outlives a session and can be attached to one."""

from retinue.server.managed import (
    credentials,
    files,
    memories,
    memory_stores,
    memory_versions,
    skills,
    vaults,
)

ROUTERS = [
    files.router,
    skills.router,
    memory_stores.router,
    memories.router,
    memory_versions.router,
    vaults.router,
    credentials.router,
]
