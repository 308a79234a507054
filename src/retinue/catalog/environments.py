"""Stored environments: named settings for a session's sandbox."""

from msgspec import field

from retinue.catalog.records import Record


class StoredEnvironment(Record, frozen=True, kw_only=True):
    """`network` is whether commands may use the network, and `mcp` whether MCP servers may be."""

    name: str
    description: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    network: bool = False
    mcp: bool = True

    kind = "environment"
