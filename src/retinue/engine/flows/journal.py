"""What a flow's run has begun and finished, by key, built one fact at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

from retinue.core import facts as f
from retinue.core.content import Content, ToolResult
from retinue.core.facts import Fact, Operation


def digest_of(arguments_json: str) -> bytes:
    return blake2b(arguments_json.encode(), digest_size=16).digest()


@dataclass(slots=True)
class Entry:
    """One operation. `order` is its result's place among all results, once it has one."""

    key: str
    kind: str
    target: str
    arguments: bytes  # their digest
    call_id: str
    order: int | None = None
    result: ToolResult | None = None  # until the function has read it
    at: float = 0
    run_id: str | None = None  # of a run
    idempotent: bool = False  # of a step, once it has started


class Journal:
    """`earlier` are the runs that this one retries. Feed it their facts too.

    An operation that was cancelled counts as never begun. So, in a retry, do those that the run
    failed on. A failure stands if an operation began after it, since that may have made up for it.
    """

    def __init__(self, run_id: str, earlier: Sequence[str] = ()) -> None:
        self.run_id = run_id
        self.prompt: Content = ()
        self.began_at: float | None = None
        self.entries: dict[str, Entry] = {}
        self.open: dict[str, Entry] = {}  # by call id
        self.abandoned: dict[str, Entry] = {}  # by key, the runs that count as never begun
        self.results = 0  # of this run, as the core counts them
        self.moved: list[Entry] = []  # finished or cancelled, for the function's owner to take
        self._runs = {run_id, *earlier}
        self._order = 0
        self._last_failures: list[Entry] = []  # since an operation last began

    def add(self, fact: Fact) -> None:
        if fact.run_id not in self._runs:
            return
        match fact:
            case f.FlowAdvanced() if fact.operations:
                self._last_failures.clear()
                for operation in fact.operations:
                    self._begin(operation)
            case f.CallStarted() if started := self.open.get(fact.call_id):
                started.idempotent = fact.idempotent
            case f.CallFinished():
                self.results += fact.run_id == self.run_id
                if entry := self.open.get(fact.result.call_id):
                    self.finish(entry, fact.result, fact.read_at or fact.at)
            case f.RunQueued():
                self.prompt = fact.content or self.prompt
            case f.RunStarted():
                self.began_at = self.began_at or fact.at
            case f.RunEnded():  # What it failed on is for the next run to try again.
                for entry in self._last_failures:
                    self._forget(entry)
                self._last_failures.clear()

    def finish(self, entry: Entry, result: ToolResult, at: float) -> None:
        del self.open[entry.call_id]
        self.moved.append(entry)
        if result.outcome == "cancelled":
            self._forget(entry)
            return
        self._order += 1
        entry.order, entry.result, entry.at = self._order, result, at
        if result.outcome != "ok" and (result.outcome != "indeterminate" or entry.idempotent):
            self._last_failures.append(entry)

    def _forget(self, entry: Entry) -> None:
        del self.entries[entry.key]
        if entry.run_id:
            self.abandoned[entry.key] = entry

    def _begin(self, operation: Operation) -> None:
        call = operation.call
        arguments = digest_of(call.arguments_json)
        entry = Entry(
            operation.key, operation.kind, call.name, arguments, call.id, run_id=operation.run_id
        )
        self.entries[entry.key] = self.open[call.id] = entry
