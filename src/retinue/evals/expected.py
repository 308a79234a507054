"""Seeing to it that a case's `expected_output` is compared with the answer, and fairly."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_evals import evaluators as library

from retinue.evals import evaluators as own

_Evaluator = library.Evaluator[Any, Any, Any]

_IGNORE_THE_ANSWER = (
    library.ArgumentCorrectness,
    library.HasMatchingSpan,
    library.MaxDuration,
    library.MaxModelRequests,
    library.MaxToolCalls,
    library.ToolCorrectness,
    library.TrajectoryMatch,
    own.DelegatedTo,
    own.MaxCost,
    own.OutputFileContains,
)


def checking(expected: object, evaluators: Sequence[_Evaluator]) -> Sequence[_Evaluator]:
    """Otherwise a limit on cost, added to a dataset, would make every wrong answer pass."""
    if expected is not None and all(isinstance(each, _IGNORE_THE_ANSWER) for each in evaluators):
        return [*evaluators, library.EqualsExpected()]
    return evaluators


def like(expected: Any, output: Any) -> Any:
    """What a file expects, in the answer's type: YAML reads 1.50 as 1.5, and CSV all as text."""
    if isinstance(output, str):
        if type(expected) in (int, float):
            with suppress(ValueError):
                if type(expected)(output) == expected:
                    return output
        return json.dumps(expected) if isinstance(expected, int | float) else expected
    if expected is not None:
        with suppress(ValidationError, PydanticUserError):
            adapter = TypeAdapter[Any](type(output))
            parse = adapter.validate_json if isinstance(expected, str) else adapter.validate_python
            return parse(expected)
    return expected
