"""Checking values against a JSON Schema that a user wrote."""

from collections.abc import Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from referencing import Registry

from retinue.core.errors import DefinitionError


class Schema:
    def __init__(self, schema: Mapping[str, Any], what: str) -> None:
        try:
            Draft202012Validator.check_schema(dict(schema))
        except SchemaError as error:
            raise DefinitionError(f"{what} is not a JSON Schema: {error.message}.") from error
        # An empty registry, because the default one would fetch any URL that a $ref names.
        self._validator = Draft202012Validator(dict(schema), registry=Registry())

    def problem_with(self, value: Any) -> str | None:
        problem = best_match(self._validator.iter_errors(value))
        return f"{problem.json_path}: {problem.message:.500}" if problem else None
