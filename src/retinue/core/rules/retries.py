"""What follows from a step's fault: another model, another attempt, or the run's end."""

from msgspec.structs import replace

from retinue.core import facts as f
from retinue.core.commands import RecordFault
from retinue.core.decision import Decision
from retinue.core.facts import Failure
from retinue.core.limits import Default
from retinue.core.rules import fallback, hooks
from retinue.core.state import Run
from retinue.core.status import Status
from retinue.core.step import CONTENT_FAULTS, Fault

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 30.0
LONGEST_RETRY_AFTER = 120.0


def decide(d: Decision, run: Run, command: RecordFault) -> None:
    fault = _indeterminate(command.fault) if run.in_step else command.fault
    error, attempt = Failure(fault.code, fault.message), command.attempt
    hooks.record(d, run, attempt.rulings)
    request = d.storable(attempt.request)
    failed = f.ModelFailed(error, fault.usage, model=attempt.model, request=request)
    if fallback.applies(attempt, fault):
        failed = replace(failed, paused_until=d.now + max(fallback.PAUSE, _retry_after(fault)))
        fault = fallback.of_all_models(run, fault)
    if failed.paused_until and fallback.has_untried(run, attempt):
        d.emit(run, replace(failed, retry_at=d.now, falls_back=True))
    elif fault.retryable and fault.code in CONTENT_FAULTS:  # The next request has less.
        d.emit(run, replace(failed, retry_at=d.now))
    elif fault.retryable and (at := _next_attempt(d, run, fault, command.jitter)) is not None:
        d.emit(run, replace(failed, retry_at=at))
        d.emit(run, f.RunParked(f"the model of {run.expert_id} ({fault.message})", at))
    else:
        d.emit(run, failed)
        if command.withheld:
            d.emit(run, command.withheld)
        if fault.retryable:
            why = f"Gave up after {run.faults + 1} attempts. The last one: {fault.message}"
            error = Failure("retries_exhausted", why)
        d.end(run, Status.FAILED, error)


def _next_attempt(d: Decision, run: Run, fault: Fault, jitter: float) -> float | None:
    backoff = min(FIRST_BACKOFF * 2 ** min(run.faults, 16), LONGEST_BACKOFF) * (1 - jitter / 2)
    at = d.now + max(backoff, _retry_after(fault))
    if not _is_outage(d, run, fault):
        return at if run.faults + 1 < d.limits.model_attempts else None
    end = (d.now if run.failing_since is None else run.failing_since) + d.limits.model_outage
    return min(at, end) if d.now < end else None


def _retry_after(fault: Fault) -> float:
    return min(fault.retry_after or 0, LONGEST_RETRY_AFTER)


def _is_outage(d: Decision, run: Run, fault: Fault) -> bool:
    """Whether to go by the time, and not by the number of attempts."""
    if fault.code not in fallback.OUTAGES or d.limits.model_attempts is not Default.MODEL_ATTEMPTS:
        return False
    # A run only gets past its attempts if the address has answered, perhaps another process.
    return not fault.unreachable or run.faults >= d.limits.model_attempts


def _indeterminate(fault: Fault) -> Fault:
    why = f"{fault.message}\nWhat it had begun may or may not have taken effect."
    return Fault("step_indeterminate", why, replace(fault.usage, partial=True))
