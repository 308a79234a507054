"""The structure that an expert's final answer must have. It is asked for in the instructions, so
it works on every model and harness."""

import json
import logging
import re
from collections.abc import Mapping
from typing import Any, cast

import msgspec
from pydantic import TypeAdapter, ValidationError

from retinue.core.acceptance import nests_deeper
from retinue.core.content import storable
from retinue.core.errors import DefinitionError
from retinue.definitions.expert import Expert
from retinue.tools.bound import problems_in
from retinue.tools.user_code import describe

log = logging.getLogger(__name__)

_FENCE = re.compile(r"^```(?:json)?[ \t]*\r?$", re.MULTILINE | re.IGNORECASE)


class Structure:
    def __init__(self, expert: Expert[Any], nesting: int) -> None:
        self._id = expert.id
        self._nesting = nesting
        self._adapter: TypeAdapter[Any] = TypeAdapter(Any)
        self._schema = None
        schema = expert.output_schema
        if schema is None:
            try:
                self._adapter = TypeAdapter(cast(Any, expert.output_type))
                schema = self._adapter.json_schema()
            except Exception as error:
                raise DefinitionError(
                    f"Expert {expert.id}: output_type must be a type that pydantic can validate "
                    f"({describe(error)})."
                ) from error
        elif isinstance(schema, Mapping):
            from retinue.tools.schema import Schema  # jsonschema is slow to import.

            self._schema = Schema(schema, f"Expert {expert.id}: output_schema")
        else:
            raise DefinitionError(f"Expert {expert.id}: output_schema must be a JSON Schema.")
        self.schema = dict(schema)
        # Asked for one of a few words, a model often leaves out the quotes.
        choices = schema.get("enum", [schema.get("const")])
        as_json = set(map(json.dumps, choices))
        self._words = {
            word: json.dumps(word, ensure_ascii=False)
            for word in choices
            if isinstance(word, str) and word not in as_json
        }
        self.instructions = (
            "Your final answer must be one JSON value that fits this JSON Schema, with nothing "
            f"before or after it:\n{json.dumps(dict(schema), ensure_ascii=False)}"
        )

    def judge(self, answer: str) -> tuple[str, None] | tuple[None, str]:
        """The JSON in an answer, or else what is wrong with it. A code fence around it is fine."""
        fenced = _FENCE.split(answer)
        output = (fenced[1] if len(fenced) == 3 else answer).strip()
        output = self._words.get(output, output)
        try:
            problem = self._problem_with(output)
        except msgspec.DecodeError as error:
            problem = f"It is not JSON ({error})"
        except ValidationError as error:
            problem = problems_in(error, "answer")
        except Exception as error:  # The user's own validators run here.
            problem = describe(error)
        return (output, None) if problem is None else (None, storable(f"{problem}."))

    def parse(self, output: str) -> Any:
        """A stored answer as the type, or as plain JSON if the type has changed and refuses it."""
        try:
            return self._adapter.validate_json(output)
        except Exception as error:  # The user's own validators run here.
            why = (
                problems_in(error, "answer")
                if isinstance(error, ValidationError)
                else describe(error)
            )
            log.warning("An earlier answer of %s no longer fits its output_type: %s", self._id, why)
            return json.loads(output)

    def _problem_with(self, output: str) -> str | None:
        value = msgspec.json.decode(output)
        if nests_deeper(value, self._nesting):
            return f"It nests deeper than {self._nesting} levels"
        self._adapter.validate_json(output)
        return self._schema.problem_with(value) if self._schema else None
