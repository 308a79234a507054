"""A thread's history as its model sees it."""

from copy import copy

from msgspec.structs import replace

from retinue.core import facts as f
from retinue.core.content import Message, Text, ToolResult, result_in
from retinue.core.context.clipping import page
from retinue.core.context.history import History
from retinue.core.context.notes import without_attachments, without_content
from retinue.core.context.tokens import tokens_in
from retinue.core.facts import Fact
from retinue.core.step import REFUSAL

_OF_CALLS = frozenset({f.CallStarted, f.CallFinished})


class Transcript(History):
    """A summary stands in for what it covers. Long outputs are clipped, and can be found again.

    Feed it a thread's facts from the first or, given its last summary, those past `summary.since`.
    It cannot undo a summary, so they must have been through `without_rewound`.
    """

    def __init__(self, summary: f.Summarised | None = None) -> None:
        super().__init__()
        self.memo: object = None
        self.definition: str | None = None
        self.clipped: dict[str, int] = {}  # the id of each clipped output, and its fact's cursor
        self.draft: f.SummaryDrafted | None = None
        self.tokens = 0  # our estimate for the messages
        self.unseen = 0  # how many more the provider counted in its last request
        self.ceilings: dict[str, int] = {}  # for each model that has refused it, what may fit
        self.withheld: frozenset[int] = frozenset()  # the messages that are only notes by now
        self.trials = 0  # how many requests in a row were refused for their content
        self.refused = False  # whether the last run to get that far was refused on policy
        self.run_began = 0  # the cursor of the last prompt or task
        self._spec: f.RequestSpec | None = None
        self._covered = summary.covers if summary else 0
        self._queued: dict[str, int] = {}
        self._runs: list[tuple[int, int]] = []  # the cursors at which each was queued, and began

    def add(self, fact: Fact) -> Message | None:
        if type(fact) is f.ModelReplied:  # The commonest, as in `History`.
            self.refused, self.trials = False, 0
            self._spec = fact.request or self._spec
        elif type(fact) is f.RunQueued:
            self._queued[fact.run_id] = fact.cursor
        elif type(fact) is f.RunStarted:
            self.run_began = fact.cursor if self._held.get(fact.run_id) else self.run_began
            self.trials = 0
            if fact.run_id in self._queued:
                self._runs.append((self._queued.pop(fact.run_id), fact.cursor))
        elif type(fact) is f.RunEnded:
            self.refused |= fact.error is not None and fact.error.code == REFUSAL
        elif type(fact) not in _OF_CALLS:
            self._add_rarer(fact)
        if (message := self._message_of(fact)) is None or fact.cursor <= self._covered:
            return None
        self._insert(message, fact)
        return message

    def _add_rarer(self, fact: Fact) -> None:
        if isinstance(fact, f.Spending):
            self._spec = fact.request or self._spec
        match fact:
            case f.ReplyRejected():
                self.refused, self.trials = False, 0
            case f.ContentWithheld():
                self._withhold(fact)
            case f.ExpertDefined():
                self.definition = fact.digest
            case f.JoinClosed():
                self.clipped |= fact.clipped
            case f.SummaryDrafted():
                self.draft = fact
            case f.Rewound():
                self._spec = None

    @property
    def request(self) -> f.RequestSpec | None:
        """Of the last request, without its texts."""
        return self._spec and replace(self._spec, texts={})

    def since(self, covers: int) -> int:
        """The cursor past which lies all that is needed to rebuild the messages after `covers`."""
        return max((queued - 1 for queued, began in self._runs if began <= covers), default=covers)

    def without(self, content: f.ContentWithheld) -> "Transcript":
        """A copy to read, as it would be after that fact."""
        trial = copy(self)
        trial._withhold(content)
        return trial

    def _withhold(self, fact: f.ContentWithheld) -> None:
        edits = dict.fromkeys(fact.attachments, without_attachments)
        edits |= dict.fromkeys(fact.messages, without_content)
        self.messages = [
            edits[cursor](message) if cursor in edits else message
            for cursor, message in zip(self.cursors, self.messages, strict=True)
        ]
        self.withheld = self.withheld.union(fact.messages)
        self.tokens, self.unseen = sum(map(tokens_in, self.messages)), 0
        self.memo, self.draft, self.trials = None, None, 0

    def _shown(self, result: ToolResult, fact: Fact) -> ToolResult:
        content = result.content
        if result.shown is not None:
            self.clipped[result.call_id] = fact.cursor
            media = (part for part in content if not isinstance(part, Text))
            content = (Text(page(result.text, result.call_id, result.shown)), *media)
        if result.note is not None:
            content = (Text(result.note), *content)
        return replace(result, content=content)

    def _insert(self, message: Message, fact: Fact) -> None:
        if type(fact) is f.Summarised:
            return self._replace_covered(message, fact)
        if (result := result_in(message)) and (result.shown is not None or result.note is not None):
            message = Message("tool", (self._shown(result, fact),))
        self.tokens += tokens_in(message)
        if type(fact) is f.ModelReplied:
            self.unseen = max(fact.usage.total_tokens - self.tokens, 0)
        return super()._insert(message, fact)

    def _replace_covered(self, message: Message, summary: f.Summarised) -> None:
        covered = sum(cursor <= summary.covers for cursor in self.cursors)
        self.messages[:covered], self.cursors[:covered] = [message], [summary.covers]
        self.tokens, self.unseen = sum(map(tokens_in, self.messages)), 0
        self.memo = self.definition = self.draft = None
        self.withheld = frozenset(at for at in self.withheld if at > summary.covers)
        self.clipped = {id: at for id, at in self.clipped.items() if at > summary.since}
        self._runs = [run for run in self._runs if run[0] > summary.since]
