"""Keeping a thread within its model's window, whether or not the size of that is known."""

from dataclasses import dataclass

from msgspec.structs import replace

from retinue.core.content import Message, text_of
from retinue.core.context.summaries import SMALLEST_WINDOW, SummaryStep, next_summary, request_size
from retinue.core.context.transcript import Transcript
from retinue.core.facts import Summarised, SummaryDrafted
from retinue.core.step import OVERFLOW, REFUSAL, Fault
from retinue.engine.effects.host import StepHost
from retinue.engine.experts.models import LoadedModel

SHRINK = 0.85


@dataclass
class _Aside:
    """A conversation of its own, which never enters the thread."""

    messages: list[Message]
    memo: object = None


class Window:
    """`size` is what the window is said to be, and `overhead` what instructions and tools take."""

    def __init__(
        self, transcript: Transcript, model: LoadedModel, size: int | None, overhead: int
    ) -> None:
        self._transcript = transcript
        self._model = model.runtime.name
        self._overhead = overhead
        ceiling = transcript.ceilings.get(self._model)
        self._size = min(filter(None, (size, ceiling)), default=None)

    def summary_due(self) -> SummaryStep | None:
        return next_summary(self._transcript, self._overhead, self._size)

    async def summarise(
        self, host: StepHost, step: SummaryStep
    ) -> SummaryDrafted | Summarised | Fault:
        host.instructions = step.instructions
        outcome = await host.ask(_Aside([step.prompt]), step.tokens)
        if isinstance(outcome, Fault):
            return self._shrink(outcome, step.tokens)
        if outcome.stop == "refusal":
            return Fault(REFUSAL, "The model refused to summarise the thread.", outcome.usage)
        if not (text := text_of(outcome.parts).strip()):
            return Fault("model_failed", "The summary was empty.", outcome.usage, retryable=True)
        return step.fact(text, outcome.usage)

    def learn_from(self, fault: Fault) -> Fault:
        """The fault of the thread's own request, made retryable if a summary may mend it."""
        return self._shrink(fault, request_size(self._transcript, self._overhead))

    def _shrink(self, fault: Fault, refused: int) -> Fault:
        if fault.code != OVERFLOW:
            return fault
        ceiling = int(min(refused, self._size or refused) * SHRINK)
        if ceiling < SMALLEST_WINDOW or not next_summary(self._transcript, self._overhead, ceiling):
            return replace(fault, retryable=False)
        self._transcript.ceilings[self._model] = ceiling
        return replace(fault, retryable=True)
