"""A judge costs money too, so each evaluator's verdict is kept with the session that it judged."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter
from pydantic_evals.evaluators import (
    Evaluator,
    EvaluatorContext,
    EvaluatorOutput,
    EvaluatorSpec,
    FunctionEvaluator,
)

from retinue.app.session import Session
from retinue.core.errors import InvalidInput
from retinue.evals.identity import digest, source_of

_VERDICT = TypeAdapter[EvaluatorOutput](EvaluatorOutput)


@dataclass(repr=False)
class Kept(Evaluator[Any, Any, Any]):
    """Runs an evaluator once for a session, unless its arguments, its code or the case change."""

    inner: Evaluator[Any, Any, Any]
    place: int  # Two judges that are alike give two opinions.

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluatorOutput:
        session: Session[Any] = ctx.attributes["session"]
        code = self.inner.function if isinstance(self.inner, FunctionEvaluator) else self.inner
        judge = self.place, self.as_spec(), self.get_evaluator_version(), source_of(code)
        key = f"eval_verdict_{digest(*judge, ctx.expected_output, ctx.metadata)}"
        if (kept := session.metadata.get(key)) is not None:
            return _VERDICT.validate_python(kept)
        verdict = await self.inner.evaluate_async(ctx)
        with suppress(InvalidInput, ValueError):  # It is too long to keep, or is no verdict.
            written = _VERDICT.dump_python(_VERDICT.validate_python(verdict), mode="json")
            await session.update(metadata={key: written})
        return verdict

    def as_spec(self) -> EvaluatorSpec:
        return self.inner.as_spec()

    def get_default_evaluation_name(self) -> str:
        return self.inner.get_default_evaluation_name()

    def get_evaluator_version(self) -> str | None:
        return self.inner.get_evaluator_version()

    def __repr__(self) -> str:
        return repr(self.inner)
