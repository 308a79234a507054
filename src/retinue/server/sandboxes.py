"""The sandbox that a stored environment stands for."""

from collections.abc import Sequence

from retinue.catalog.environments import StoredEnvironment
from retinue.definitions.environments import Sandbox, Secret
from retinue.threads import to_thread
from retinue.workspace.indexes import Indexes


async def sandbox_of(
    environment: StoredEnvironment, secrets: Sequence[Secret], package_hosts: Sequence[str]
) -> Sandbox:
    """Secrets need the proxy, so with them an unrestricted network is any public host.

    With no network they could go nowhere, and are left out.
    """
    if environment.self_hosted:
        return Sandbox()
    hosts = list(environment.allowed_hosts)
    if environment.package_managers:
        hosts += [*package_hosts, *(await to_thread(Indexes.read)).hosts]
    if environment.network and secrets:
        hosts = ["*"]
    return Sandbox(
        network=environment.network and not hosts,
        allow_hosts=hosts,
        secrets=secrets if hosts else (),
        packages=environment.packages,
    )
