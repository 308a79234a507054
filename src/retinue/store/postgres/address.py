"""A URL as libpq reads it, in the terms that asyncpg takes.

asyncpg sends a parameter that it does not know to the server, which refuses libpq's own, and it
gives a list of hosts one timeout, which a silent first host uses up.
"""

import os
import ssl
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from retinue.core.errors import InvalidInput

CONNECT_TIMEOUT = 10.0

# Timeouts on statements find a dead peer, one primary takes all the load, and text is UTF-8.
_NEEDLESS = (
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("tcp_user_timeout", "load_balance_hosts", "client_encoding", "sslcompression", "sslsni"),
)
# Protections that asyncpg lacks, each with the values that ask for none.
_UNSUPPORTED = {
    "gssencmode": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "sslcertmode": ("allow",),
    "sslcrldir": (),
    "require_auth": (),
    "requirepeer": (),
}
_ROLES = ("any", "read-write", "primary", "prefer-standby", "read-only", "standby")


@dataclass(frozen=True)
class Address:
    """`urls` has one for each host, and `timeout` applies to each. `tls` overrides theirs."""

    urls: tuple[str, ...]
    timeout: float | None
    role: str
    tls: ssl.SSLContext | None


@dataclass(frozen=True)
class Pooling:
    """What a URL says of a pooler in transaction mode. `listen` is a URL that goes around it."""

    by_transaction: bool
    listen: str | None


def pooling_of(url: str) -> Pooling:
    place, _, query = url.partition("?")
    given = dict(parse_qsl(query))
    mode = given.pop("pool_mode", "session").lower()
    _check_choice("pool_mode", mode, ("session", "transaction"))
    if not (listen := given.pop("listen", None)):
        return Pooling(mode == "transaction", url if mode == "session" else None)
    scheme, _, rest = place.partition("://")
    authority, _, database = rest.partition("/")
    hosts, _, other = listen.partition("/")
    user = "".join(authority.rpartition("@")[:2])
    for name in "host", "hostaddr", "port":
        given.pop(name, None)
    around = f"{scheme}://{user}{hosts}/{other or database}?{urlencode(given)}"
    return Pooling(mode == "transaction", around)


def parse(url: str) -> Address:
    """Raises `InvalidInput`, or a `ValueError` whose message may quote the password."""
    scheme, _, rest = url.partition("://")
    # The hosts are cut out first, because urlsplit refuses a list that has an IPv6 address in it.
    authority = rest.partition("/")[0].partition("?")[0]
    user, at, hosts = authority.rpartition("@")
    parts = urlsplit(f"{scheme}://host{rest[len(authority) :]}")
    given = dict(parse_qsl(parts.query, strict_parsing=True))
    for name in (*_NEEDLESS, "pool_mode", "listen"):
        given.pop(name, None)
    for name, harmless in _UNSUPPORTED.items():
        if given.pop(name, None) not in (None, *harmless):
            raise InvalidInput(
                f"Retinue cannot honour {name} in the database URL. Remove it, and use "
                "sslmode=verify-full to be sure of the server."
            )
    fallback = given.pop("fallback_application_name", "retinue")
    given.setdefault("application_name", os.environ.get("PGAPPNAME") or fallback)
    timeout = float(_take(given, "connect_timeout", "PGCONNECT_TIMEOUT") or CONNECT_TIMEOUT)
    role = _take(given, "target_session_attrs", "PGTARGETSESSIONATTRS") or "any"
    _check_choice("target_session_attrs", role, _ROLES)
    tls = _tls(given)
    urls = tuple(
        f"{parts.scheme}://{user}{at}{parts.path}?{urlencode(given | place)}"
        for place in _places(hosts, given)
    )
    return Address(urls, timeout if timeout > 0 else None, role, tls)


def _take(given: dict[str, str], name: str, variable: str) -> str:
    return given.pop(name, None) or os.environ.get(variable, "")


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InvalidInput(f"In the database URL, {name} must be one of {', '.join(choices)}.")


def _places(listed: str, given: dict[str, str]) -> list[dict[str, str]]:
    """Each host with its port. The query comes before the authority, and that before variables."""
    pairs = [_host_and_port(each) for each in listed.split(",")]
    if "hostaddr" in given and given.get("sslmode") == "verify-full":
        raise InvalidInput("In the database URL, hostaddr cannot go with verify-full. Remove it.")
    named = given.pop("host", None) or ",".join(host for host, _ in pairs)
    hosts = (given.pop("hostaddr", None) or named or os.environ.get("PGHOST", "")).split(",")
    numbered = given.pop("port", None) or ",".join(port for _, port in pairs)
    ports = (numbered if numbered.strip(",") else os.environ.get("PGPORT", "")).split(",")
    return [
        {"port": str(int(port or 5432))} | ({"host": _bracketed(host)} if host else {})
        for host, port in zip(hosts, ports * len(hosts) if len(ports) == 1 else ports, strict=True)
    ]


def _host_and_port(text: str) -> tuple[str, str]:
    host, _, port = text[1:].partition("]") if text.startswith("[") else text.partition(":")
    return unquote(host), port.removeprefix(":")


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host and not host.startswith(("/", "[")) else host


def _tls(given: dict[str, str]) -> ssl.SSLContext | None:
    """Channel binding keeps out a server in the middle. asyncpg has none, so where it is required
    the server's certificate and name are checked instead, which keeps that server out too."""
    binding = _take(given, "channel_binding", "PGCHANNELBINDING") or "prefer"
    _check_choice("channel_binding", binding, ("disable", "prefer", "require"))
    roots = given.get("sslrootcert") or os.environ.get("PGSSLROOTCERT")
    if binding != "require" and roots != "system":
        return None
    given["sslmode"] = "verify-full"
    if roots not in (None, "", "system"):
        return None
    context = ssl.create_default_context()
    if certificate := _take(given, "sslcert", "PGSSLCERT"):
        key = _take(given, "sslkey", "PGSSLKEY") or None
        context.load_cert_chain(certificate, key, given.get("sslpassword", ""))
    return context
