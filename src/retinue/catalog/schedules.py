"""Schedules and their runs. A record's `expires_at` is when it next needs a process."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field

from retinue.catalog.records import Record
from retinue.core.budget import Budget
from retinue.core.content import Content
from retinue.core.facts import Failure
from retinue.definitions.environments import Container, Environment, Local, Sandbox, Secret
from retinue.definitions.inputs import File, Input, Memory, Repository, location_of
from retinue.definitions.timing import Timing
from retinue.store.database import Database, Statement

RUNS_KEPT = 1000  # of each schedule

RunOutcome = Literal["pending", "started", "skipped", "failed"]

_DECLARED: dict[str, Any] = {
    each.__name__: each for each in (File, Repository, Memory, Sandbox, Container, Local)
}


class Declared(Struct, frozen=True):
    """An input or an environment as it was written, so that each session resolves it afresh."""

    kind: str
    fields: dict[str, Any]

    @classmethod
    def of(cls, given: Input | Environment) -> "Declared":
        """Paths are made absolute, since another process may have another working folder."""
        fields = msgspec.to_builtins(asdict(given), enc_hook=os.fspath)
        if isinstance(given, Local):
            fields["path"] = str(Path(given.path).expanduser().resolve())
        elif isinstance(given, Repository):
            fields["url"] = location_of(given)
        return cls(type(given).__name__, fields)

    def build(self) -> Any:
        fields = dict(self.fields)
        if "secrets" in fields:
            fields["secrets"] = [Secret(**each) for each in fields["secrets"]]
        return _DECLARED[self.kind](**fields)


class SessionOptions(Struct, frozen=True, omit_defaults=True):
    """What each new session is created with."""

    environment: Declared | None = None
    inputs: tuple[Declared, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)
    budget: Budget | None = None
    retention: float | None = None

    @classmethod
    def of(
        cls,
        environment: Environment | None,
        inputs: Sequence[Input],
        metadata: Mapping[str, Any],
        budget: Budget | None,
        retention: timedelta | None,
    ) -> "SessionOptions":
        declared = tuple(map(Declared.of, inputs))
        seconds = retention.total_seconds() if retention else None
        where = Declared.of(environment) if environment else None
        return cls(where, declared, dict(metadata), budget, seconds)


class Plan(Struct, frozen=True, omit_defaults=True):
    """All that `set` replaces. `origin` names the team file's team, if one declared it."""

    expert_id: str
    prompt: Content
    timing: Timing
    session_id: str | None = None
    overlap: bool = False
    options: SessionOptions = SessionOptions()
    origin: str | None = None


class StoredSchedule(Record, frozen=True, kw_only=True):
    """`fired` is the last instant that it has dealt with, and `last_run` the one to wait for."""

    name: str
    plan: Plan
    paused: bool = False
    fired: float | None = None
    last_run: str | None = None

    kind = "schedule"


class StoredRun(Record, frozen=True, kw_only=True):
    """It is stored before its session and its prompt, which any process can then repeat."""

    due_at: float
    request_id: str
    outcome: RunOutcome
    session_id: str | None = None
    turn_id: str | None = None
    error: Failure | None = None

    kind = "schedule_run"


class StoredDeployment(StoredSchedule, frozen=True, kw_only=True):
    """A schedule for a stored agent. Of its plan only the timing counts: its sessions are made from
    `definition`, which the catalog does not read.

    `tokens` has a credential's id, or None, for each resource. `fault` says why it paused itself.
    """

    agent_version: int
    definition: bytes
    tokens: tuple[str | None, ...] = ()
    fault: Failure | None = None

    kind = "deployment"


class StoredDeploymentRun(StoredRun, frozen=True, kw_only=True):
    """Its session is stored in the same commit that ends its being pending."""

    agent_id: str
    agent_version: int
    manual: bool = False

    kind = "deployment_run"


R = TypeVar("R", bound=StoredSchedule | StoredRun)


async def due(db: Database, type: type[R], now: float) -> list[tuple[str, R]]:
    """Of every tenant, each with its tenant, earliest first."""
    sql = "SELECT tenant, body FROM records WHERE kind = ? AND expires_at <= ? ORDER BY expires_at"
    rows = await db.read(sql, type.kind, now)
    return [(tenant, msgspec.msgpack.decode(body, type=type)) for tenant, body in rows]


async def earliest(db: Database, *types: type[Record]) -> float | None:
    """When any of these first needs a process, which may be in the past. It takes one read."""
    first = """(SELECT expires_at FROM records WHERE kind = ? AND expires_at IS NOT NULL
        ORDER BY expires_at LIMIT 1)"""
    [row] = await db.read(f"SELECT {', '.join([first] * len(types))}", *(t.kind for t in types))
    return min((at for at in row if at is not None), default=None)


async def next_instant(db: Database, type: type[StoredSchedule], now: float) -> float | None:
    sql = """SELECT expires_at FROM records WHERE kind = ? AND expires_at > ?
        ORDER BY expires_at LIMIT 1"""
    return next((at for (at,) in await db.read(sql, type.kind, now)), None)


def pruning(schedule: StoredSchedule) -> Statement:
    """A deployment keeps all of its runs, since a client may ask for any by its id."""
    runs = "FROM records WHERE parent = ? AND kind = 'schedule_run'"
    sql = f"""DELETE {runs} AND id != ? AND expires_at IS NULL
        AND key <= (SELECT key {runs} ORDER BY key DESC LIMIT 1 OFFSET {RUNS_KEPT})"""
    return Statement(sql, (schedule.id, schedule.last_run or "", schedule.id))
