"""The package indexes that the operator has set for pip and npm. Reading them blocks."""

import os
import re
from configparser import ConfigParser, Error
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from retinue.core.manifest import PinnedSecret

_PIP_FILES = ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")
_PIP_OPTIONS = ("index-url", "extra-index-url")
_NPM = "NPM_CONFIG_REGISTRY"


@dataclass
class Indexes:
    """A user and a password are secrets like any other: `for_installer` has placeholders for them,
    and `for_shell` leaves them out."""

    for_shell: dict[str, str] = field(default_factory=dict)
    for_installer: dict[str, str] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)
    secrets: dict[str, PinnedSecret] = field(default_factory=dict)
    _values: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def read(cls) -> "Indexes":
        indexes = cls()
        for variable, urls in (_of_pip() | _of_npm()).items():
            pairs = [indexes._add(url) for url in urls.split() if re.match("https?://", url)]
            if pairs:
                indexes.for_shell[variable] = " ".join(bare for bare, _ in pairs)
                indexes.for_installer[variable] = " ".join(whole for _, whole in pairs)
        plain = [u for u in " ".join(indexes.for_shell.values()).split() if u.startswith("http:")]
        if plain:  # Otherwise pip would skip them.
            trusted = {"PIP_TRUSTED_HOST": " ".join(urlsplit(url).netloc for url in plain)}
            indexes.for_shell |= trusted
            indexes.for_installer |= trusted
        return indexes

    async def value_of(self, placeholder: str) -> str:
        return self._values[placeholder]

    def _add(self, url: str) -> tuple[str, str]:
        parts = urlsplit(url)
        host, place = parts.hostname or "", parts.netloc.rpartition("@")[2]
        self.hosts.append(host)
        bare = parts._replace(netloc=place).geturl()
        if not (secret := parts.password or parts.username):
            return bare, bare
        placeholder = f"retinue_index_{len(self.secrets)}_password"
        self.secrets[placeholder] = PinnedSecret("The index", placeholder, (host,), True, False)
        self._values[placeholder] = unquote(secret)
        user = f"{parts.username}:" if parts.password else ""
        return bare, parts._replace(netloc=f"{user}{placeholder}@{place}").geturl()


def _of_pip() -> dict[str, str]:
    """As pip reads them: later files win, and variables over all."""
    files, own = ConfigParser(interpolation=None), os.environ.get("PIP_CONFIG_FILE")
    names = [] if own == os.devnull else [*_PIP_FILES, *filter(None, [own])]
    with suppress(Error, UnicodeError):  # Nor could pip use it.
        files.read([Path(name).expanduser() for name in names], encoding="utf-8-sig")
    found = {}
    for option in _PIP_OPTIONS:
        variable = f"PIP_{option.replace('-', '_').upper()}"
        spellings = option, option.replace("-", "_")
        written = (files.get(s, o, fallback="") for s in ("install", "global") for o in spellings)
        found[variable] = os.environ.get(variable) or next(filter(None, written), "")
    return found


def _of_npm() -> dict[str, str]:
    variables = {name.upper(): value for name, value in os.environ.items()}
    if _NPM in variables:
        return {_NPM: variables[_NPM]}
    with suppress(OSError, UnicodeError):
        path = Path(variables.get("NPM_CONFIG_USERCONFIG", "~/.npmrc")).expanduser()
        if found := re.findall(
            r"""(?m)^\s*registry\s*=\s*["']?([^\s"']+)""", path.read_text("utf-8-sig")
        ):
            return {_NPM: found[-1]}
    return {}
