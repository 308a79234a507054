"""The top of a team file, and its experts."""

from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import Field

from retinue.definitions.team_file.format.section import Count, Dollars, Positive, Section
from retinue.definitions.team_file.format.tools import RuntimeEntry, ToolEntry
from retinue.definitions.team_file.format.workspace import EnvironmentEntry, InputEntry


class DelegationLimits(Section):
    max_concurrency: Count = 4
    """How many delegated runs may work at once."""
    max_depth: Count = 3
    """How many levels of delegation there may be."""


class LauncherSection(DelegationLimits):
    """Lets an expert delegate to others, who cannot delegate in turn unless they say so."""

    experts: list[str]
    """The ids of the experts that it may spawn."""


class TeamSection(DelegationLimits):
    """A team, whose members all get the six delegation tools."""

    members: list[str] | None = None
    """The members' ids. At the top, by default, every expert that has no other place."""
    spawn: dict[str, list[str]] = Field(default={})
    """For a member, the members that it may spawn. The coordinator may spawn any."""
    interact: dict[str, list[str]] = Field(default={})
    """For a member, the members whose threads it may continue and steer."""


class BudgetSection(Section):
    """A cap on a whole session, members included."""

    usd: Dollars | None = None
    """In US dollars."""
    tokens: Count | None = None
    """In tokens, input and output together."""


class PriceSection(Section):
    """US dollars for a million tokens. Cached tokens cost what input does, unless given."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class ModelLimitSection(Section):
    """What every process on the database may send to a model, or a provider, together."""

    concurrency: Count | None = None
    """How many requests may be under way at once."""
    requests_per_minute: Positive | None = None
    """They are evenly spaced."""
    tokens_per_minute: Count | None = None
    """Input and output together."""


class ExpertSection(Section):
    """One expert. Its key is its id."""

    description: str = ""
    """What other experts read when they choose whom to delegate to."""
    instructions: str = ""
    """The system prompt."""
    model: str | None = None
    """A model as `provider:name`, such as `anthropic:claude-haiku-4-5`."""
    model_settings: dict[str, Any] | None = None
    """pydantic-ai's model settings, such as `max_tokens`."""
    fallback: list[str] = Field(default=[])
    """The models to try, in order, while `model` is down, rate-limited or out of credit."""
    hooks: list[str] = Field(default=[])
    """Hooks as `module:name`, in order: each a `Hook`, or a class that takes no arguments."""
    tools: list[ToolEntry] = Field(default=[])
    """Workspace tools, Python functions, external tools and MCP servers."""
    inputs: list[InputEntry] = Field(default=[])
    """What every session of this expert has in its workspace."""
    skills: list[str] = Field(default=[])
    """The paths of skills: folders or zips that hold a SKILL.md."""
    output_schema: dict[str, Any] | None = None
    """A JSON Schema that its final answer must be JSON for."""
    context_window: Count | None = None
    """How many tokens the model takes, if not what its provider lists."""
    price: PriceSection | None = None
    """What the model costs, if not what its provider lists."""
    runtime: RuntimeEntry | None = None
    """What produces its messages, if not a model."""
    advisor: str | None = None
    """The id of the expert that it may ask for advice."""
    grader: str | None = None
    """The id of the expert that grades the coordinator's answers against a rubric."""
    launcher: LauncherSection | None = None
    """Experts that this one may delegate to, outside any team."""
    team: TeamSection | None = None
    """Makes this expert the coordinator of a team of its own."""


class ScheduleSection(Section):
    """A prompt that `retinue serve` and `retinue worker` send at set times. Its key is its name."""

    prompt: str
    """What to send."""
    cron: str | None = None
    """Minute, hour, day, month and weekday, such as `0 3 * * MON-FRI`."""
    at: datetime | None = None
    """Instead of `cron`, the one time at which it fires, such as `2027-03-01 09:00`."""
    timezone: str | None = None
    """An IANA name, such as `Europe/Oslo`. For `cron` it is UTC by default."""
    flow: str | None = None
    """A flow as `module:name`, to run instead of the file's team."""
    session_id: str | None = None
    """The session to prompt. By default, each firing has a new one."""
    overlap: bool = False
    """Whether to fire while its last turn is unfinished."""


class TeamFile(TeamSection):
    """A Retinue team file."""

    experts: dict[str, ExpertSection] = Field(min_length=1)
    """The experts, by id."""
    coordinator: str | None = None
    """The expert that gets the prompts. Not needed if there is only one."""
    id: str | None = None
    """What the team's sessions are bound to. By default, the coordinator's id."""
    model: str | None = None
    """The model of experts that name none. `--model` replaces it."""
    environment: EnvironmentEntry | None = None
    """Where a new session's workspace is. By default, a sandbox with no network."""
    inputs: list[InputEntry] = Field(default=[])
    """What a new session has in its workspace."""
    budget: BudgetSection | None = None
    """What a new session may spend."""
    handoff: dict[str, list[str]] = Field(default={})
    """For an expert, those to whom it may hand the conversation with the user."""
    retention_days: Annotated[Positive, Field(le=timedelta.max.days)] | None = None
    """A new session is deleted once it has been idle for this many days."""
    model_limits: dict[str, ModelLimitSection] = Field(default={})
    """By a model such as `openai:gpt-5`, or a provider such as `openai`."""
    schedules: dict[str, ScheduleSection] = Field(default={})
    """Prompts to send at set times, by name."""


def json_schema() -> dict[str, Any]:
    schema = TeamFile.model_json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
