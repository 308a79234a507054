"""What the tests of hooks, hand-offs and the like share."""

import subprocess
from pathlib import Path

from retinue import Expert, Hook
from retinue.app.edge import wiring_of
from retinue.testing import ScriptedModel
from tests.support.files import picture
from tests.support.postgres import programs

PNG = picture()


def hook(name="House", *, streams=False, **methods):
    """A hook of these functions, which take no `self`."""
    members = {point: staticmethod(method) for point, method in methods.items()}
    return type(name, (Hook,), {"streams": streams, **members})()


def echoing(*hooks, id="desk", **options):
    model = ScriptedModel(lambda request: f"{id}: {request.prompt}", record=True)
    return Expert(id, model=model, hooks=hooks, **options)


async def facts(session, type):
    return [event for event in await session.list_events() if event.type == type]


async def rulings(session):
    return [(each.hook, each.point, each.verdict) for each in await facts(session, "hook.ruled")]


def every_byte(app, database):
    """Of a SQLite file with its WAL, or of a dump of PostgreSQL, and of the folder."""
    files = [path for path in wiring_of(app).store.folder.rglob("*") if path.is_file()]
    if "://" not in database:
        files += Path(database).parent.glob(f"{Path(database).name}*")
    held = b"".join(path.read_bytes() for path in files if path.is_file())
    if "://" in database:
        dump = subprocess.run([programs() / "pg_dump", database], capture_output=True, check=True)
        held += dump.stdout
    return held


def holds(data, text):
    """A dump has bytes in hexadecimal."""
    return text.encode() in data or text.encode().hex().encode() in data
