"""Which of an expert's models to ask. One attempt tries each in turn, without waiting."""

from collections.abc import Container, Sequence

from msgspec.structs import replace

from retinue.core.commands import Attempt
from retinue.core.state import Run, State
from retinue.core.step import Fault

PAUSE = 60.0

OUTAGES = ("model_unavailable", "model_rate_limited", "model_stalled")
_OUT_OF_CREDIT = "model_quota_exceeded"
_UNUSABLE = ("model_unauthorized", "model_misconfigured", "model_failed")


def choose(
    state: State, run: Run, models: Sequence[str], now: float, limited: Container[str]
) -> str:
    """The first that has not failed in this attempt and, if possible, is not paused: in this
    session, or by a 429 that another has had."""
    untried = [model for model in models if model not in run.failed_models] or models
    free = (m for m in untried if state.paused_models.get(m, now) <= now and m not in limited)
    return next(free, untried[0])


def applies(attempt: Attempt, fault: Fault) -> bool:
    """A fallback that is set up wrongly must not do what the first model's outage would not."""
    if len(attempt.models) < 2:
        return False
    unusable = attempt.model != attempt.models[0] and fault.code in _UNUSABLE
    return unusable or fault.code in (*OUTAGES, _OUT_OF_CREDIT)


def has_untried(run: Run, attempt: Attempt) -> bool:
    return any(model not in (*run.failed_models, attempt.model) for model in attempt.models)


def of_all_models(run: Run, last: Fault) -> Fault:
    """The attempt's fault. It is an outage, and worth waiting out, if any model's was."""
    outage = next((code for code in run.failed_models.values() if code in OUTAGES), None)
    return replace(last, code=outage, retryable=True, unreachable=False) if outage else last
