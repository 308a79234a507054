"""Which of an expert's models to ask. One attempt tries each in turn, without waiting."""

from collections.abc import Sequence

from msgspec.structs import replace

from retinue.core.commands import Attempt
from retinue.core.state import Run, State
from retinue.core.step import Fault

PAUSE = 60.0

OUTAGES = ("model_unavailable", "model_rate_limited", "model_stalled")
_OUT_OF_CREDIT = "model_quota_exceeded"


def choose(state: State, run: Run, models: Sequence[str], now: float) -> str:
    """The first that has not failed in this attempt and, if possible, is not paused."""
    untried = [model for model in models if model not in run.failed_models] or models
    return next((m for m in untried if state.paused_models.get(m, now) <= now), untried[0])


def applies(attempt: Attempt, fault: Fault) -> bool:
    return len(attempt.models) > 1 and fault.code in (*OUTAGES, _OUT_OF_CREDIT)


def has_untried(run: Run, attempt: Attempt) -> bool:
    return any(model not in (*run.failed_models, attempt.model) for model in attempt.models)


def of_all_models(run: Run, last: Fault) -> Fault:
    """The attempt's fault. It is an outage, and worth waiting out, if any model's was."""
    outage = next((code for code in run.failed_models.values() if code in OUTAGES), None)
    return replace(last, code=outage, retryable=True, unreachable=False) if outage else last
