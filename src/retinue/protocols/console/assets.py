"""The scripts and styles. Their address holds their digest, so a browser may keep them for ever."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from fastapi import Response

from retinue.core.errors import NotFound
from retinue.protocols.console.mounting import MOUNTING

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def _files() -> dict[str, bytes]:
    paths = sorted(Path(__file__).with_name("static").iterdir())
    return {path.name: path.read_bytes() for path in paths if path.suffix in _MEDIA_TYPES}


@cache
def _version() -> str:
    return sha256(repr(_files()).encode()).hexdigest()[:12]


def asset_url(name: str) -> str:
    return f"{MOUNTING.get().root}/console/static/{_version()}/{name}"


async def asset(version: str, name: str) -> Response:
    """During a deploy, a page of one release may ask a server of another."""
    if name not in _files():
        raise NotFound("The console has no such file.")
    keep = "max-age=31536000, immutable" if version == _version() else "no-store"
    media_type = _MEDIA_TYPES[Path(name).suffix]
    return Response(_files()[name], media_type=media_type, headers={"cache-control": keep})
