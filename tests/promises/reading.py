"""All that a program can read of a database, as JSON values."""

import dataclasses
import json

import msgspec

from retinue import Scope


def plain(value):
    """With every field, even those at their defaults."""
    if isinstance(value, msgspec.Struct):
        tag = {"type": value.__struct_config__.tag} if value.__struct_config__.tag else {}
        return tag | plain(msgspec.structs.asdict(value))
    if dataclasses.is_dataclass(value):
        return plain(
            {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        )
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return json.loads(msgspec.json.encode(str.__str__(value) if isinstance(value, str) else value))


async def read_session(session):
    outputs = await session.list_outputs()
    return {
        "status": await session.get_status(),
        "manifest": session.manifest,
        "budget": await session.get_budget(),
        "events": await session.list_events(),
        "history": await session.get_message_history(Scope.all()),
        "turns": [await turn.get_run_tree() for turn in await session.list_turns()],
        "outputs": {file.path: await session.read_output(file.path) for file in outputs},
    }


async def read_library(app):
    listed = await app.list_sessions()
    stores, skills = await app.memories.list(), await app.skills.list()
    found = {
        "listed": listed,
        "tickets": await app.list_tickets(),
        "sessions": {
            info.id: await read_session(await app.get_session(info.id)) for info in listed
        },
        "files": await app.files.list(),
        "skills": [[skill, await app.skills.list_versions(skill.id)] for skill in skills],
        "memories": [[store, await app.memories.list_entries(store.id)] for store in stores],
        "credentials": await app.credentials.list(),
    }
    return plain(found)


def lacking(then, now, place=""):
    """Where `now` no longer holds what `then` did. It may have more fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        kept = (pair for pair in then.items() if pair[0] != "duration_seconds")  # It runs on.
        pairs = [(f"{place}.{key}", item, now.get(key, ...)) for key, item in kept]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = [(f"{place}[{n}]", item, now[n]) for n, item in enumerate(then)]
    else:
        return [] if then == now else [f"{place}: {then!r:.200} became {now!r:.200}"]
    return [fault for where, old, new in pairs for fault in lacking(old, new, where)]
