"""The keys of a team file. Its JSON Schema is generated from these, descriptions included."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator
from pydantic_core import PydanticCustomError

from retinue.definitions.team_file.suggestions import suggest

Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        """A key with no value counts as absent."""
        if not isinstance(given, dict):
            return {} if given is None else given
        hints = {
            key: suggest(key, cls.model_fields) for key in given if key not in cls.model_fields
        }
        if hints:
            raise PydanticCustomError("unknown_keys", "Unknown keys", {"hints": hints})
        return {key: value for key, value in given.items() if value is not None}


def told_by(*keys: str, text: str | None = None) -> Discriminator:
    """Picks a union's member by which of `keys` is present. Plain text is the member `text`."""

    def tag(given: Any) -> str | None:
        if not isinstance(given, dict):
            return text and f"<{text}>"
        return next((f"<{key}>" for key in keys if key in given), None)

    return Discriminator(
        tag,
        custom_error_type="unknown_kind",
        custom_error_message=f"needs one of the keys {', '.join(keys)}",
        custom_error_context={"keys": " ".join(keys)},
    )


class UsedTool(Section):
    """A tool with a policy. A key that is left out keeps what the tool itself declares."""

    use: str
    """A workspace tool's name, or a Python function as `module:function`."""
    name: str | None = None
    """What the model calls it."""
    description: str | None = None
    """What the model reads about it."""
    approval: bool | None = None
    """Whether a person must approve each call."""
    approval_timeout: Seconds | None = None
    """Seconds after which an unanswered approval is denied."""
    idempotent: bool | None = None
    """Whether a call that a crash cut short may be run again."""
    timeout: Seconds | None = None
    """Seconds after which a running call is given up."""


class ExternalToolSection(Section):
    """A tool with no body: a call opens a ticket for its result."""

    external: str
    """The tool's name."""
    description: str = ""
    """What the model reads about it."""
    parameters: dict[str, Any] = {"type": "object"}
    """A JSON Schema for its arguments."""


ToolEntry = Annotated[
    Annotated[str, Tag("<name>")]
    | Annotated[UsedTool, Tag("<use>")]
    | Annotated[ExternalToolSection, Tag("<external>")],
    told_by("use", "external", text="name"),
]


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
    spawn: dict[str, list[str]] = {}
    """For a member, the members that it may spawn. The coordinator may spawn any."""
    interact: dict[str, list[str]] = {}
    """For a member, the members whose threads it may continue and steer."""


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
    tools: list[ToolEntry] = []
    """Workspace tools, Python functions, external tools and MCP servers."""
    launcher: LauncherSection | None = None
    """Experts that this one may delegate to, outside any team."""
    team: TeamSection | None = None
    """Makes this expert the coordinator of a team of its own."""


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


def json_schema() -> dict[str, Any]:
    schema = TeamFile.model_json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
