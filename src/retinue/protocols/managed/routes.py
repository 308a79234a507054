"""The routers of the Managed Agents API, in the order in which they are tried."""

from retinue.protocols.managed import agents, environments, files, skills, work
from retinue.protocols.managed.deployments import routes as deployments
from retinue.protocols.managed.deployments import runs
from retinue.protocols.managed.dreams import routes as dreams
from retinue.protocols.managed.events import routes as events
from retinue.protocols.managed.memory import entries, stores, versions
from retinue.protocols.managed.sessions import resources, threads
from retinue.protocols.managed.sessions import routes as sessions
from retinue.protocols.managed.vaults import credentials
from retinue.protocols.managed.vaults import routes as vaults

ROUTERS = [
    *(each.router for each in (agents, environments, sessions, events, threads, resources)),
    *(each.router for each in (files, skills, stores, entries, versions, vaults, credentials)),
    *(each.router for each in (work, deployments, runs, dreams)),
]
