"""What follows from hooks' verdicts, and which hooks nothing from outside may get past."""

from collections.abc import Sequence

from retinue.core import facts as f
from retinue.core.commands import Rulings, Screening
from retinue.core.decision import Decision
from retinue.core.errors import Rejected
from retinue.core.facts import Failure, HookRuled
from retinue.core.state import Run
from retinue.core.status import HookPoint, Status

MOST_RETRIES = 2

POINT_OF_ANSWER: dict[str, HookPoint] = {"approval": "before_tool", "result": "after_tool"}
"""By the kind of a ticket, the hooks that see what its answer brings."""

_SUBJECTS = {
    "on_input": "the input",
    "before_model": "the request",
    "after_model": "the reply",
    "before_tool": "the call",
    "after_tool": "the result",
}
_VERBS = {
    "replaced": "changed",
    "asked": "asked for approval of",
    "retry": "rejected",
    "rejected": "rejected",
    "failed": "failed to check",
}


def veto(rulings: Rulings) -> HookRuled | None:
    """The verdict that stopped something. No hook is asked after it."""
    stopped = rulings and rulings[-1].verdict in ("retry", "rejected", "failed")
    return rulings[-1] if stopped else None


def describe(ruling: HookRuled) -> str:
    return f"The hook {ruling.hook} {_VERBS[ruling.verdict]} {_SUBJECTS[ruling.point]}"


def failure(ruling: HookRuled) -> Failure:
    code = "hook_failed" if ruling.verdict == "failed" else "rejected"
    return Failure(code, describe(ruling) + (f": {ruling.reason}" if ruling.reason else "."))


def rejection(ruling: HookRuled) -> Rejected:
    why = failure(ruling)
    return Rejected(why.message, code=why.code, hook=ruling.hook)


def record(d: Decision, run: Run, rulings: Rulings) -> None:
    for ruling in rulings:
        d.emit(run, ruling)


def after_veto(d: Decision, run: Run, ruling: HookRuled) -> None:
    """The run's reply was stopped."""
    if ruling.verdict == "retry" and run.vetoes < MOST_RETRIES:
        again = "Nobody saw your last reply, and its calls did not run. Reply again."
        d.emit(run, f.NoteAdded(f"{ruling.reason}\n{again}".strip()))
    else:
        d.end(run, Status.FAILED, failure(ruling))


def require(d: Decision, hooks: Sequence[str]) -> None:
    """A session never ceases to require one: a process that lacks it may just be out of date."""
    if more := [name for name in hooks if name not in d.state.input_hooks]:
        d.emit_at("", d.state.root.id, "", f.HooksRequired((*d.state.input_hooks, *more)))


def admit_input(d: Decision, screening: Screening) -> None:
    if d.state.input_hooks or screening.hooks:
        check_passed(d, d.state.input_hooks, screening, "on_input")
        require(d, screening.hooks)


def check_passed(d: Decision, required: Sequence[str], screening: Screening, point: str) -> None:
    for name in required:
        if name not in screening.hooks:
            raise Rejected(
                f"Session {d.state.session_id} takes this only through the {point} of the hook "
                f"{name}, which this app does not have for it. Resume the session with a "
                "definition that has the hook, or give the app the same experts and hooks. "
                "To retire a "
                f"hook, keep one with its name whose {point} returns None.",
                code="hook_missing",
                hook=name,
            )
