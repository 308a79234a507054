"""Finding, among a URL's hosts, the one that takes writes."""

from typing import Any

import asyncpg

from retinue.store.postgres.address import Address, parse


class Hosts:
    def __init__(self, url: str) -> None:
        self._url = url
        self._address: Address | None = None
        self._last: str | None = None
        self._has_seen_primary = False

    async def connect(self, *dsn: Any, **options: Any) -> "asyncpg.Connection[Any]":
        """The host that last answered is asked first, so a dead one is waited for only once."""
        address = self._address = self._address or parse(self._url)
        urls = sorted(address.urls, key=lambda url: url != self._last)
        options |= {"timeout": address.timeout, "ssl": address.tls}
        failures: list[Exception] = []
        for role in self._roles(address):
            for url in list(urls):
                try:
                    options["target_session_attrs"] = role
                    connection: asyncpg.Connection[Any] = await asyncpg.connect(url, **options)
                except asyncpg.TargetServerAttributeNotMatched as error:
                    failures.append(error)
                except (OSError, asyncpg.CannotConnectNowError) as error:
                    failures.append(error)
                    urls.remove(url)
                else:
                    self._last = url
                    self._has_seen_primary |= role != "any"
                    return connection
        raise failures[-1]

    def _roles(self, address: Address) -> tuple[str, ...]:
        """A standby may lag, so a process that has used the primary never reads from one."""
        if address.role not in ("any", "prefer-standby"):
            return (address.role,)
        return ("read-write", "primary", *(() if self._has_seen_primary else ("any",)))
