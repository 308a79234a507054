"""Our content, tickets and endings, as A2A's parts and statuses."""

import json
from collections.abc import Sequence

from a2a import types as a2a

from retinue.core.facts import Ticket
from retinue.core.status import Status
from retinue.runtimes.a2a.parts import data_part
from retinue.service.turn_files import TurnFile
from retinue.views import events as e
from retinue.views.phrases import question

S = a2a.TaskState

ENDINGS = {
    Status.SUCCEEDED: S.TASK_STATE_COMPLETED,
    Status.FAILED: S.TASK_STATE_FAILED,
    Status.INTERRUPTED: S.TASK_STATE_CANCELED,
    Status.CANCELLED: S.TASK_STATE_CANCELED,
}


def answer_of(end: e.RunFinished) -> a2a.Part:
    return data_part(json.loads(end.answer)) if end.structured else a2a.Part(text=end.answer)


def file_artifact(file: TurnFile) -> a2a.Artifact:
    part = a2a.Part(text=file.notice)
    if file.data is not None:
        part = a2a.Part(raw=file.data, media_type=file.media_type, filename=file.path)
    return a2a.Artifact(artifact_id=f"outputs/{file.path}", name=file.path, parts=[part])


def asking(tickets: Sequence[Ticket]) -> list[a2a.Part]:
    """For a person or a model to read, and then each ticket for a program."""
    fields = "kind", "tool", "arguments", "expert_id"
    data = [{"ticket_id": t.id} | {name: getattr(t, name) for name in fields} for t in tickets]
    return [a2a.Part(text="\n".join(map(_question, tickets))), *map(data_part, data)]


def _question(ticket: Ticket) -> str:
    return question(ticket) + (' Answer "approve" or "deny".' if ticket.kind == "approval" else "")
