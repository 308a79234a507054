"""Sessions at a glance: what heads a session's page, and the rows of the list."""

from collections.abc import Sequence
from dataclasses import dataclass
from sys import maxsize
from typing import get_args

from msgspec import structs

from retinue.core.content import text_of
from retinue.core.status import SessionPhase
from retinue.protocols.console.formats import line
from retinue.server.context import Call
from retinue.server.details import Details
from retinue.service.directory import Listed
from retinue.service.listing import SessionInfo, session_info

PAGE = 50
SEARCHED = 2000
"""Sessions that one request looks through. The next page goes on from there."""

_BATCH = 200


@dataclass(frozen=True)
class Summary:
    """`title` is the one that it was given, or else how its first prompt begins, or else its id."""

    info: SessionInfo
    title: str
    agent: str

    def name_of(self, expert_id: str) -> str:
        """A stored agent's expert id is its agent id, which tells a reader nothing."""
        return self.agent if expert_id == self.info.expert_id else expert_id

    def mentions(self, words: str) -> bool:
        labels = (f"{name}={value}" for name, value in self.info.metadata.items())
        text = " ".join([self.title, self.agent, self.info.id, *labels]).casefold()
        return all(word in text for word in words.casefold().split())


async def summary_of(call: Call, session_id: str) -> Summary:
    [summary] = await _summarise(call, [await call.directory.get(session_id)])
    return summary


async def find_sessions(
    call: Call, status: SessionPhase | None, words: str, before: int | None
) -> tuple[list[Summary], int | None]:
    """Newest first, with the `before` of the next page if there may be one."""
    found, searched = list[Summary](), 0
    phases, size = [status] if status else get_args(SessionPhase), _BATCH if words else PAGE + 1
    async for page in call.directory.scan(phases, before or maxsize, ascending=False, size=size):
        for listed, summary in zip(page, await _summarise(call, page), strict=True):
            if summary.mentions(words):
                if len(found) == PAGE:
                    return found, before
                found.append(summary)
            before = listed.record.key
        if len(page) == size and (searched := searched + size) >= SEARCHED:
            return found, before
    return found, None


async def _summarise(call: Call, sessions: Sequence[Listed]) -> list[Summary]:
    prompts = await call.directory.first_prompts(sessions)

    def summary(listed: Listed) -> Summary:
        record, details = listed.record, Details.decode(listed.details)
        binding, state = record.binding, record.checkpoint
        info = structs.replace(session_info(record), metadata=details.metadata_at(binding, state))
        title = (details.title_at(state) or "").strip() or line(
            text_of(prompts.get(record.key, ()))
        )
        return Summary(info, title or info.id, details.agent_name(binding))

    return list(map(summary, sessions))
