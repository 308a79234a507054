"""Deployments and their runs, as they are sent, stored and shown."""

import time
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from retinue.catalog.schedules import StoredDeployment, StoredDeploymentRun
from retinue.core.facts import Failure
from retinue.definitions.timing import Timing, accept_timing
from retinue.protocols.managed.events.decode import Sent, in_order
from retinue.protocols.managed.sessions.models import SessionSetup
from retinue.protocols.managed.sessions.resource_models import NewResource
from retinue.protocols.managed.spending import BudgetLimit
from retinue.server.agents.models import AgentReference, Description, Name, PinnedAgent
from retinue.server.wire import Id, Metadata, MetadataPatch, Wire, moment

UPCOMING = 5

_OPENING = "user.message", "user.define_outcome", "system.message"


def _opens(event: object) -> object:
    if isinstance(event, dict) and event.get("type") not in _OPENING:
        raise ValueError(f"Its type must be one of {', '.join(_OPENING)}")
    return event


Events = Annotated[
    list[Annotated[Sent, Field(discriminator="type"), BeforeValidator(_opens)]],
    Field(min_length=1, max_length=50),
    AfterValidator(in_order),
]


class Cron(Wire):
    type: Literal["cron"]
    expression: Annotated[str, Field(pattern=r"^\s*\S+(\s+\S+){4}\s*$", max_length=1000)]
    timezone: Annotated[str, Field(max_length=100)]

    def timing(self) -> Timing:
        return accept_timing(self.expression, self.timezone, None)


class DeploymentDefinition(SessionSetup):
    """Once it is stored, its agent has a version, and its repositories have no tokens."""

    name: Name
    description: Description | None = None
    agent: PinnedAgent
    initial_events: Events
    metadata: Metadata = Field(default_factory=dict)
    schedule: Cron | None = None


class DeploymentChange(Wire):
    """What is left out stays as it is. Null clears a field."""

    name: Name | None = None
    description: Description | None = None
    agent: PinnedAgent | None = None
    initial_events: Events | None = None
    metadata: MetadataPatch | None = None
    schedule: Cron | None = None
    environment_id: Id | None = None
    resources: list[NewResource] | None = None
    vault_ids: list[Id] | None = None
    budget: BudgetLimit | None = None
    async_tools: dict[str, str] | None = None


class Upcoming(Cron):
    last_run_at: datetime | None
    upcoming_runs_at: list[datetime]


class RunError(Wire):
    type: str
    message: str


class PausedReason(Wire):
    type: Literal["manual", "error"]
    error: RunError | None = None


class Deployment(Wire):
    type: Literal["deployment"] = "deployment"
    id: str
    name: str
    description: str | None
    agent: AgentReference
    environment_id: str
    initial_events: list[dict[str, Any]]
    resources: list[dict[str, Any]]
    vault_ids: list[str]
    budget: BudgetLimit | None
    async_tools: dict[str, str]
    metadata: dict[str, str]
    schedule: Upcoming | None
    status: Literal["active", "paused"]
    paused_reason: PausedReason | None
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None


class Trigger(Wire):
    type: Literal["schedule", "manual"]
    scheduled_at: datetime | None = None


class DeploymentRun(Wire):
    """It has a session or an error. It says nothing of how the session went."""

    type: Literal["deployment_run"] = "deployment_run"
    id: str
    deployment_id: str
    agent: AgentReference
    trigger_context: Trigger
    session_id: str | None
    error: RunError | None
    created_at: datetime


def definition_in(stored: StoredDeployment) -> DeploymentDefinition:
    return DeploymentDefinition.model_validate_json(stored.definition)


def is_paused(stored: StoredDeployment) -> bool:
    return stored.paused and stored.archived_at is None


def shown_deployment(stored: StoredDeployment) -> Deployment:
    fields = definition_in(stored).model_dump(mode="json")
    for resource in fields["resources"]:
        resource.pop("authorization_token", None)
    if cron := fields["schedule"]:
        cron |= {"last_run_at": moment(stored.fired), "upcoming_runs_at": _upcoming(stored)}
    fields["async_tools"] = fields["async_tools"] or {"type": "disabled"}
    reason = None
    if is_paused(stored):
        error = _error(stored.fault)
        reason = PausedReason(type="error" if error else "manual", error=error)
    return Deployment(
        **fields,
        id=stored.id,
        status="paused" if reason else "active",
        paused_reason=reason,
        created_at=moment(stored.created_at),
        updated_at=moment(stored.updated_at),
        archived_at=moment(stored.archived_at),
    )


def shown_run(run: StoredDeploymentRun) -> DeploymentRun:
    on_time = Trigger(type="schedule", scheduled_at=moment(run.due_at))
    return DeploymentRun(
        id=run.id,
        deployment_id=run.parent,
        agent=AgentReference(id=run.agent_id, version=run.agent_version),
        trigger_context=Trigger(type="manual") if run.manual else on_time,
        session_id=run.session_id,
        error=_error(run.error),
        created_at=moment(run.created_at),
    )


def _error(failure: Failure | None) -> RunError | None:
    return RunError(type=failure.code, message=failure.message) if failure else None


def _upcoming(stored: StoredDeployment) -> list[datetime]:
    found: list[datetime] = []
    at: float | None = None if stored.archived_at else time.time()
    while at and len(found) < UPCOMING and (at := stored.plan.timing.after(at)):
        found.append(moment(at))
    return found
