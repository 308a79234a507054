"""Which hosts a sandbox may reach, and which secrets each of them is sent."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address

from retinue.core.errors import NotFound, Refused
from retinue.core.facts import HostRefused
from retinue.core.hosts import is_listed
from retinue.core.manifest import PinnedSecret
from retinue.workspace.addresses import Address, AddressGuard, AddressRefused
from retinue.workspace.network.substitution import Substitution

MOST_REFUSALS = 20  # kept between two commands


class Denied(Exception):
    pass


@dataclass
class Policy:
    """`secrets` are by placeholder. `value_of` is asked at each request, so revoking is prompt."""

    allow_hosts: Sequence[str]
    guard: AddressGuard
    secrets: Mapping[str, PinnedSecret]
    value_of: Callable[[str], Awaitable[str]]
    _refusals: dict[HostRefused, None] = field(default_factory=dict)

    async def addresses_of(self, host: str) -> tuple[Address, ...]:
        """A name that is not allowed is not even looked up, since a look-up can carry data out."""
        if not is_listed(host, _exact(self.allow_hosts) if _is_address(host) else self.allow_hosts):
            raise self.denial(host, "It is not among the hosts that this environment allows.")
        try:
            return await self.guard.addresses(host)
        except AddressRefused as refusal:
            raise self.denial(host, str(refusal)) from None

    def has_secrets(self, host: str) -> bool:
        return any(is_listed(host, secret.hosts) for secret in self.secrets.values())

    async def substitution(self, host: str, *, secure: bool) -> Substitution | None:
        values = {}
        for placeholder, secret in self.secrets.items():
            if is_listed(host, secret.hosts):
                try:
                    values[placeholder] = secret, await self.value_of(secret.credential_id)
                except (NotFound, Refused) as error:
                    raise self.denial(host, f"{secret.name} cannot be used. {error}") from None
        return Substitution(values, sends=secure or self.guard.names(host)) if values else None

    def denial(self, host: str, reason: str) -> Denied:
        if len(self._refusals) < MOST_REFUSALS:
            self._refusals[HostRefused(host, reason)] = None
        return Denied(f"The sandbox may not reach {host}. {reason}")

    def take_refusals(self) -> list[HostRefused]:
        refusals, self._refusals = list(self._refusals), {}
        return refusals


def _is_address(host: str) -> bool:
    try:
        return bool(ip_address(host))
    except ValueError:
        return False


def _exact(patterns: Sequence[str]) -> list[str]:
    return [pattern for pattern in patterns if not pattern.startswith("*.")]
