"""Checks a dataset's file against pydantic-evals' format, and builds what it describes."""

import inspect
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_evals import Case, Dataset
from pydantic_evals import evaluators as library
from pydantic_evals.evaluators import Evaluator, EvaluatorSpec, FunctionEvaluator, ReportEvaluator

from retinue.core.errors import DefinitionError
from retinue.definitions.suggestions import suggest
from retinue.definitions.team_file.document import Place
from retinue.definitions.team_file.format.section import Section
from retinue.definitions.team_file.reading import explain
from retinue.definitions.team_file.references import is_reference, resolve
from retinue.evals import evaluators as own
from retinue.evals.files import File, read
from retinue.evals.inputs import Inputs
from retinue.service.limits import default_limits

M = TypeVar("M", bound=BaseModel)


class _Case(Section):
    name: str | None = None
    inputs: Any
    expected_output: Any = None
    metadata: Any = None
    evaluators: list[Any] = Field(default_factory=list)


class _Dataset(Section):
    name: str | None = None
    cases: Any
    evaluators: list[Any] = Field(default_factory=list)
    report_evaluators: list[Any] = Field(default_factory=list)


def read_dataset(path: str | os.PathLike[str]) -> Dataset[Any, Any, Any]:
    """The dataset in a YAML, JSON, JSON Lines or CSV file. It imports the evaluators that it names.

    Raises `DefinitionError`, with the line of the mistake.
    """
    file = read(Path(path), default_limits())
    rows, at = file, list[str | int]()
    if isinstance(file.data, dict):
        given = {key: value for key, value in file.data.items() if key != "$schema"}
        whole, at = _checked(_Dataset, given, file, [], "dataset"), ["cases"]
    else:
        whole = _Dataset(cases=file.data or [])
    listed = whole.cases
    if at and isinstance(listed, str):
        rows, at = read(file.path.parent / listed, default_limits()), []
        listed = rows.data
    if not isinstance(listed, list) or not listed:
        raise rows.mistake(at, "Expected a list of one or more cases.")
    evaluators = _evaluators(whole.evaluators, Evaluator, file, ["evaluators"])
    cases: dict[str, Case[Any, Any, Any]] = {}
    for index, row in enumerate(listed):
        case = _case(row, rows, [*at, index])
        if cases.setdefault(name := case.name or f"Case {index + 1}", case) is not case:
            raise rows.mistake([*at, index, "name"], f"An earlier case is named {name!r:.80} too.")
    return Dataset(
        name=whole.name or file.path.stem,
        cases=list(cases.values()),
        evaluators=evaluators,
        report_evaluators=_evaluators(
            whole.report_evaluators, ReportEvaluator, file, ["report_evaluators"]
        ),
    )


def _case(row: object, file: File, at: Place) -> Case[Any, Any, Any]:
    case = _checked(_Case, row, file, at, "case")
    _checked(Inputs, case.inputs, file, [*at, "inputs"], "inputs")
    return Case(
        name=case.name,
        inputs=case.inputs,
        expected_output=case.expected_output,
        metadata=case.metadata,
        evaluators=_evaluators(case.evaluators, Evaluator, file, [*at, "evaluators"]),
    )


def _checked(model: type[M], given: object, file: File, at: Place, what: str) -> M:
    try:
        return model.model_validate(given)
    except ValidationError as invalid:
        place, message = first_mistake(invalid, what)
        raise file.mistake([*at, *place], message) from None


def first_mistake(invalid: ValidationError, what: str) -> tuple[Place, str]:
    error = invalid.errors()[0]
    error["loc"] = (what, *error["loc"])
    place, message = next(explain(error))
    return place[1:], message


def _evaluators(specs: Iterable[object], kind: type, file: File, at: Place) -> list[Any]:
    built = []
    for index, spec in enumerate(specs):
        try:
            built.append(_evaluator(spec, kind, file.path.parent))
        except DefinitionError as error:
            raise file.mistake([*at, index], str(error)) from error.__cause__
    return built


def _evaluator(given: object, kind: type, folder: Path) -> object:
    try:
        spec = EvaluatorSpec.model_validate(given)
    except ValidationError:
        forms = "`Name`, `Name: value` or `Name: {key: value}`"
        raise DefinitionError(f"Write an evaluator as {forms}, not {given!r:.80}.") from None
    found = resolve(spec.name, folder) if is_reference(spec.name) else _built_in(spec.name, kind)
    if kind is Evaluator and inspect.isfunction(found) and spec.arguments is None:
        return FunctionEvaluator(found)
    if not (inspect.isclass(found) and issubclass(found, kind)):
        raise DefinitionError(
            f"{spec.name} must be a subclass of {kind.__name__}, or a function given no arguments."
        )
    signature = inspect.signature(found)
    for key in spec.kwargs:
        if key not in signature.parameters:
            hint = suggest(key, signature.parameters)
            raise DefinitionError(f"{spec.name} has no argument `{key}`. {hint}")
    try:
        arguments = signature.bind(*spec.args, **spec.kwargs)
        _check_types(found, arguments.arguments)
        return found(*arguments.args, **arguments.kwargs)
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"{spec.name}: {str(error).rstrip('.')}.") from None


def _built_in(name: str, kind: type) -> type:
    known = {
        key: value
        for key, value in (vars(library) | vars(own)).items()
        if inspect.isclass(value) and issubclass(value, kind)
        if value not in (kind, FunctionEvaluator)
    }
    if name not in known:
        hint = f"{suggest(name, known)} Name one of your own as module:attribute."
        raise DefinitionError(f"There is no evaluator {name!r:.80}. {hint}")
    return known[name]


def _check_types(evaluator: type, arguments: dict[str, Any]) -> None:
    """Evaluators are plain dataclasses, which would take a word for a list of its letters."""
    try:
        hints = get_type_hints(evaluator)
    except NameError:  # Its annotations are for type checkers alone.
        return
    for key in arguments.keys() & hints.keys():
        config = ConfigDict(arbitrary_types_allowed=True)
        adapter = TypeAdapter[Any](tuple[hints[key]], config=config)  # type: ignore[valid-type]
        try:
            [arguments[key]] = adapter.validate_python([arguments[key]])
        except ValidationError as invalid:
            expected = invalid.errors()[0]["msg"].removeprefix("Input ")
            raise ValueError(f"`{key}` {expected}, not {arguments[key]!r:.60}") from None
