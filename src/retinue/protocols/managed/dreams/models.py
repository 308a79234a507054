"""Dreams, as they are sent and shown."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from retinue.catalog.dreams import DreamStatus, StoredDream
from retinue.protocols.managed.spending import token_counts
from retinue.server.agents.tool_models import check_distinct
from retinue.server.wire import Id, Wire, moment


class DreamStore(Wire):
    type: Literal["memory_store"]
    memory_store_id: Id


class DreamSessions(Wire):
    type: Literal["sessions"]
    session_ids: Annotated[list[Id], Field(min_length=1, max_length=100)]


class DreamModel(Wire):
    id: Id
    speed: Literal["standard"] | None = "standard"


class CreateNew(Wire):
    type: Literal["create_new"]


class UpdateExisting(Wire):
    type: Literal["update_existing"]
    memory_store_id: Id


Input = Annotated[DreamStore | DreamSessions, Field(discriminator="type")]
OutputBehavior = Annotated[CreateNew | UpdateExisting, Field(discriminator="type")]


class NewDream(Wire):
    inputs: Annotated[list[Input], Field(min_length=2, max_length=2)]
    model: Id | DreamModel
    instructions: Annotated[str, Field(min_length=1, max_length=4096)] | None = None
    output_behavior: OutputBehavior = CreateNew(type="create_new")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.inputs[0].type == self.inputs[1].type:
            raise ValueError("inputs: give one memory_store entry and one sessions entry")
        check_distinct(self.session_ids, "session")
        target = self.output_behavior
        if isinstance(target, UpdateExisting) and target.memory_store_id != self.store_id:
            raise ValueError("output_behavior: name the memory store that is in inputs")
        return self

    @property
    def store_id(self) -> str:
        return next(x.memory_store_id for x in self.inputs if isinstance(x, DreamStore))

    @property
    def session_ids(self) -> list[str]:
        return next(sorted(x.session_ids) for x in self.inputs if isinstance(x, DreamSessions))


class DreamUsage(Wire):
    input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int
    cache_creation_input_tokens: int


class DreamError(Wire):
    type: str
    message: str


class Dream(Wire):
    type: Literal["dream"] = "dream"
    id: str
    status: DreamStatus
    inputs: list[Input]
    outputs: list[DreamStore]
    output_behavior: OutputBehavior
    model: DreamModel
    instructions: str | None
    session_id: str | None
    usage: DreamUsage
    error: DreamError | None
    created_at: datetime
    ended_at: datetime | None
    archived_at: datetime | None


def shown_dream(dream: StoredDream) -> Dream:
    begun, error = dream.status != "pending", dream.error
    target = DreamStore(type="memory_store", memory_store_id=dream.target_id)
    return Dream(
        id=dream.id,
        status=dream.status,
        inputs=[
            DreamStore(type="memory_store", memory_store_id=dream.source_id),
            DreamSessions(type="sessions", session_ids=list(dream.past_session_ids)),
        ],
        outputs=[target] if begun else [],
        output_behavior=UpdateExisting(type="update_existing", memory_store_id=dream.target_id)
        if dream.target_id == dream.source_id
        else CreateNew(type="create_new"),
        model=DreamModel(id=dream.model),
        instructions=dream.instructions,
        session_id=dream.session_id if begun else None,
        usage=DreamUsage(**token_counts(dream.usage)),
        error=DreamError(type=error.code, message=error.message) if error else None,
        created_at=moment(dream.created_at),
        ended_at=moment(dream.ended_at),
        archived_at=moment(dream.archived_at),
    )
