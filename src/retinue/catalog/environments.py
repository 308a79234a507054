"""Stored environments: named settings for a session's sandbox."""

from msgspec import field

from retinue.catalog.records import Record


class StoredEnvironment(Record, frozen=True, kw_only=True):
    """`network` is whether commands may use all the network, and `mcp` whether MCP servers may be.

    If it is `self_hosted` there is no sandbox: the tenant's own workers run the commands.
    """

    name: str
    description: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    network: bool = False
    mcp: bool = True
    self_hosted: bool = False
    allowed_hosts: tuple[str, ...] = ()
    package_managers: bool = False  # whether commands may reach the registries
    packages: dict[str, list[str]] = field(default_factory=dict)

    kind = "environment"
