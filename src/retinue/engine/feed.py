"""What followers of one session read. Nothing is queued for any of them: each keeps its place."""

from collections import deque
from itertools import islice

from retinue.core import facts as f
from retinue.core.facts import Fact
from retinue.core.output import Delta
from retinue.engine.clock import Signal

RECENT_FACTS = 256
RECENT_PROGRESS = 256


class Draft:
    """The deltas of one step, or one call, that is still under way."""

    def __init__(self, most: int | None) -> None:
        self._deltas: deque[Delta] = deque(maxlen=most)
        self.count = 0
        self.characters = 0

    def add(self, delta: Delta) -> None:
        self._deltas.append(delta)
        self.count += 1
        self.characters += len(delta.text)

    def since(self, count: int) -> list[Delta]:
        return list(islice(reversed(self._deltas), self.count - count))[::-1]


class Feed:
    def __init__(self) -> None:
        self.committed = Signal()
        self.moved = Signal()  # by a fact or a delta
        self.followers = 0
        self.recent: deque[Fact] = deque(maxlen=RECENT_FACTS)
        self.drafts: dict[str, Draft] = {}

    def show(self, delta: Delta) -> None:
        key = delta.call_id or delta.run_id
        if key not in self.drafts:
            self.drafts[key] = Draft(RECENT_PROGRESS if delta.call_id else None)
        self.drafts[key].add(delta)
        self.moved.fire()

    def shown(self, run_id: str) -> int:
        """How many characters of a run's present step have been shown."""
        return draft.characters if (draft := self.drafts.get(run_id)) else 0

    def said(self, run_id: str) -> str:
        """The text that has been shown of a run's present step, without its thinking."""
        deltas = draft.since(0) if (draft := self.drafts.get(run_id)) else []
        return "".join(delta.text for delta in deltas if delta.channel == "message")

    def add(self, fact: Fact) -> None:
        if self.followers:
            self.recent.append(fact)
        if not self.drafts:
            return
        match fact:
            case f.ModelReplied() | f.ReplyRejected() | f.ModelFailed():
                self.drafts.pop(fact.run_id, None)
            case f.RunRecovered() | f.RunEnded():
                self.drafts.pop(fact.run_id, None)
            case f.CallFinished():
                self.drafts.pop(fact.result.call_id, None)

    def wake(self) -> None:
        self.committed.fire()
        self.moved.fire()

    def recent_after(self, cursor: int) -> list[Fact]:
        """The facts past a cursor, or none if the first of them is no longer in memory."""
        if not self.recent or self.recent[0].cursor > cursor + 1:
            return []
        return list(islice(self.recent, cursor + 1 - self.recent[0].cursor, None))
