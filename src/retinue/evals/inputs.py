"""A case's `inputs`: what is said to the expert, and how its tickets are answered."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator
from pydantic_core import PydanticCustomError

from retinue.definitions.team_file.format.section import Section

_BARE: dict[str, dict[str, Any]] = {"approve": {"approve": {}}, "deny": {"deny": ""}}
_Listed = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])


class Answer(Section):
    """Exactly one key is set. `approve` has the arguments to run with, if they are to change."""

    approve: dict[str, JsonValue] | None = None
    deny: str | None = None
    result: JsonValue = None

    @model_validator(mode="wrap")
    @classmethod
    def _one(cls, given: Any, handler: Any) -> Self:
        given = _BARE.get(given.lower(), given) if isinstance(given, str) else given
        answer: Self | None = handler(given) if isinstance(given, dict) else None
        if answer is None or len(answer.model_fields_set) != 1:
            ways = "`approve`, `deny`, `{deny: REASON}` or `{result: VALUE}`"
            raise PydanticCustomError("answer", "{ways}", {"ways": ways})
        return answer


class Inputs(Section):
    """Each of `prompt` is a turn. `tickets` has, for a tool, the answers to its calls in order."""

    prompt: Annotated[list[str], _Listed, Field(min_length=1)]
    tickets: dict[str, Annotated[list[Answer], _Listed, Field(min_length=1)]] = Field({})
    context: dict[str, JsonValue] | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _prompt_alone(cls, given: Any, handler: Any) -> Self:
        inputs: Self = handler(given if isinstance(given, dict) else {"prompt": given})
        if not all(text.strip() for text in inputs.prompt):
            raise PydanticCustomError("blank", "a prompt that is not blank")
        return inputs

    def answer(self, tool: str, earlier: int) -> Answer | None:
        """For a ticket, after so many others of its tool. The last answer serves all the rest."""
        answers = self.tickets.get(tool)
        return answers[min(earlier, len(answers) - 1)] if answers else None
