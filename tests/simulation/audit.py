"""Reads each commit back from the database, and holds the engine's beliefs against the ledger."""

from collections import Counter
from hashlib import sha256

from retinue import Scope
from retinue.core.apply import apply
from retinue.core.state import State
from retinue.store.store import Store
from tests.simulation.books import require, tally

SESSION = "simulated"


class Audit:
    def __init__(self, database, ledger):
        self.ledger = ledger
        self.commits = []
        self._database = database
        self._store = Store(database, database.folder)
        self._version = None
        self._replayed = {}  # the state as of each commit
        self._compared = {}

    def digest(self):
        return sha256(repr(self.commits).encode()).hexdigest()[:16]

    def catch_up(self):
        """Called after every transaction, so it finds one commit at most."""
        version = self._database.version()
        if version == self._version:
            return
        self._version = version
        if facts := _at_once(self._new_facts()):
            self.commits.append(facts)
            state = self._replayed.get(self.ledger.head) or State(SESSION, facts[0].thread)
            self.ledger.enter(facts)
            for fact in facts:
                state = apply(state, fact)
            self._replayed[state.head] = state
            self._check_state(state)

    async def _new_facts(self):
        return [fact async for fact in self._store.facts.scan(SESSION, self.ledger.head)]

    def _check_state(self, state):
        ledger = self.ledger
        runs = [run for turn in state.turns.values() for run in turn.runs.values()]
        theirs = {run.id: run.status for run in runs if not run.status.ended}
        ours = {run.id: run.status for run in ledger.unfinished()}
        require(theirs == ours, "replay gives the live state", f"{theirs} should be {ours}")
        require(tally(state.usage) == ledger.usage, "usage sums exactly", state.usage)

    def compare(self, state):
        """A process may be behind, but its state is always that of some commit."""
        if self._compared.get(state.head) is not state:
            self._compared[state.head] = state
            same = state == self._replayed.get(state.head)
            require(same, "replay gives the live state", f"a process differs at {state.head}")

    def compare_cold(self):
        """What a process would load if it started now."""
        self.compare(_at_once(self._store.load(SESSION))[1])

    def holder(self):
        """Who holds the session, if anyone does."""
        return _at_once(self._store.sessions.get(SESSION)).lease.holder

    async def compare_api(self, session):
        """What a user reads, while nothing moves."""
        ledger = self.ledger
        usage = await session.get_usage()
        require(tally(usage) == ledger.usage, "usage sums exactly", f"the session used {usage}")
        tickets = {ticket.id for ticket in await session.list_tickets()}
        require(tickets == set(ledger.tickets), "tickets", f"{tickets} are listed")
        for turn in await session.list_turns():
            usage, runs = await turn.get_usage(), ledger.of_turn(turn.id)
            exact = tally(usage) == sum((run.usage for run in runs), Counter())
            require(exact, "usage sums exactly", f"{turn} used {usage}")
            _compare_tree(await turn.get_run_tree(), runs[0])

    async def compare_history(self, session):
        histories = await session.get_message_history(Scope.all())
        read = Counter(m.text for h in histories for m in h.messages if m.role == "user")
        for instruction, fate in self.ledger.steers.items():
            once = read[instruction] == (fate == "delivered")
            require(once, "a steer is delivered once", f"{instruction!r} is {fate}")
        for history in histories:
            stateful = self.ledger.threads[history.thread_id].stateful
            check_pairing(history.messages, in_order=not stateful)


def check_pairing(messages, *, in_order=True):
    """What providers insist on: each reply's results come right behind it, in call order.

    A harness's calls overlap, so for those it is enough that each gets its result.
    """
    owed = []
    for message in messages:
        if message.role == "tool":
            id = message.parts[0].call_id
            due = owed[:1] if in_order else owed
            require(id in due, "a call has one result", f"{message} is out of place")
            owed.remove(id)
        else:
            require(not (owed and in_order), "a call has one result", f"{owed} have none")
            owed += [part.id for part in message.parts if hasattr(part, "arguments_json")]
    require(not owed, "a call has one result", f"{owed} have none")


def _compare_tree(node, run):
    owner = run.thread.owner and run.thread.owner.id
    theirs = node.id, node.status, node.thread_id, node.owner_thread_id, len(node.children)
    ours = run.id, run.status, run.thread.id, owner, len(run.children)
    require(theirs == ours, "run tree", f"{theirs} should be {ours}")
    require(tally(node.usage) == run.usage, "usage sums exactly", f"{run} used {node.usage}")
    for pair in zip(node.children, run.children, strict=True):
        _compare_tree(*pair)


def _at_once(coroutine):
    """The result of a coroutine that never waits."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value
    raise RuntimeError("the audit had to wait")
