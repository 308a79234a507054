"""What can be asked of one thread from outside. The caller has seen that the thread exists."""

from retinue.core import commands as c
from retinue.core import facts as f
from retinue.core.decision import Decision
from retinue.core.errors import LimitExceeded, Refused
from retinue.core.rules.prompts import busy
from retinue.core.state import Run, State


def decide(d: Decision, command: c.ThreadCommand) -> None:
    match command:
        case c.Instruct():
            _instruct(d, command.text)
        case c.InterruptThread():
            while lane := _lane(d.state, command.thread_id):
                d.stop(lane[-1], f.Failure("thread_interrupted", "The user stopped this run."))
        case c.ArchiveThread():
            _archive(d, command.thread_id)
        case c.Rewind():
            _rewind(d, command)


def _instruct(d: Decision, text: str) -> None:
    most = d.limits.added_instructions_bytes
    if sum(len(each.encode()) for each in (*d.state.added_instructions, text)) > most:
        raise LimitExceeded(
            f"A session's added instructions may come to {most:,} bytes "
            "(Limits.added_instructions_bytes). Put the rest in a prompt."
        )
    d.emit_at("", d.state.root.id, "", f.InstructionsAdded(text))


def _archive(d: Decision, thread_id: str) -> None:
    if thread_id == d.state.root.id:
        raise Refused("The root thread ends with its session. Archive that.", code="root_thread")
    if _lane(d.state, thread_id):
        raise Refused("The thread has work. Wait for it, or interrupt it.", code="thread_busy")
    if thread_id not in d.state.archived_threads:
        d.emit_at("", thread_id, "", f.ThreadArchived())


def _rewind(d: Decision, rewind: c.Rewind) -> None:
    root = d.state.root
    if root.stateful:
        why = f"The {root.runtime} runtime keeps its own conversation, which cannot be rewound."
        raise Refused(f"{why} Start a new session.", code="runtime_unsupported")
    if d.state.turns:
        raise busy(d, "Wait for it, or interrupt it, and then rewind.")
    d.emit_at("", root.id, "", f.Rewound(rewind.before, rewind.since, rewind.speaker))


def _lane(state: State, thread_id: str) -> list[Run]:
    return state.turn.lane(thread_id) if state.turn else []
