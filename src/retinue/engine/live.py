"""One session in this process: its state, and the path by which commands become facts."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from functools import reduce
from typing import Protocol

from msgspec.structs import replace

from retinue.core import facts as f
from retinue.core.apply import apply, apply_to_turn
from retinue.core.binding import Binding, Lease
from retinue.core.commands import BeginStep, Command, Recover, Tick
from retinue.core.context.transcript import Transcript
from retinue.core.decide import decide
from retinue.core.decision import Moment
from retinue.core.errors import RetinueError, SessionNotFound, StorageError
from retinue.core.facts import Fact
from retinue.core.limits import Limits
from retinue.core.output import Delta
from retinue.core.rules.replies import begins_unchanged
from retinue.core.rules.scheduling import needs_driver
from retinue.core.state import State, TurnState
from retinue.core.work import RunCall, TakeStep, Work, work_due
from retinue.dispatch.dispatcher import Claim, Dispatcher
from retinue.dispatch.notices import Fragment
from retinue.engine.clock import Clock
from retinue.engine.feed import Feed
from retinue.engine.tasks import Tasks
from retinue.store.database import Conflict, Statement
from retinue.store.sessions import SessionRecord
from retinue.store.store import LogCommit, Store
from retinue.store.versions import Version, is_too_new

FAR_BEHIND = 200  # facts
WARM_THREADS = 200

WITHIN_RUN = ContextVar("within_run", default=False)
"""True in the work that a driver starts, users' tools included."""

Prepare = Callable[[], Awaitable[Command]]
"""Builds a command that needs look-ups. It runs under the session's lock, once for each attempt."""

Also = Callable[[list[Fact]], Sequence[Statement]]
"""Given a decision's facts, what else to write in its transaction. That may raise `Conflict`."""


class Fenced(Exception):
    """The driver that sent this command no longer holds the session."""


class SessionOwner(Protocol):
    """The engine, as one session sees it."""

    store: Store
    dispatcher: Dispatcher
    clock: Clock
    limits: Limits
    commits: Tasks
    draining: bool

    def holder_for(self, session: "LiveSession") -> str | None:
        """The name under which this process may take the session now, if it may."""

    def reserve(self, session: "LiveSession") -> bool:
        """Says whether there is room to take the session. `release` must follow either way."""

    def release(self, session: "LiveSession") -> None: ...

    def expedite(self, session: "LiveSession") -> None: ...

    def committed(self, session: "LiveSession", *, taken: bool) -> None: ...


class WarmFlow(Protocol):
    """A flow's suspended function, which is spared a replay while its session is in memory."""

    def add(self, fact: Fact) -> None: ...

    def close(self) -> None: ...


class LiveSession:
    def __init__(
        self,
        process: SessionOwner,
        tenant: str,
        binding: Binding,
        lease: Lease,
        state: State,
        version: Version,
    ) -> None:
        self.id = state.session_id
        self.tenant = tenant
        self.binding = binding
        self.lease = lease
        self.state = state
        self.version = version
        self.feed = Feed()
        self.requests: dict[TakeStep, Callable[[], f.RequestCut]] = {}  # those under way
        self.last_ended: TurnState | None = None  # spares those who wait for it a replay
        self.epoch: int | None = None  # the one at which this process took the session
        self.gone: RetinueError | None = None
        self.committing = False
        self.dependents = 0  # runs that this process drives, and that are waiting for this session
        self.flows: dict[str, WarmFlow] = {}  # by run
        self.limits = process.limits
        self.store = process.store
        self.clock = process.clock
        self._process = process
        self._lock = asyncio.Lock()
        self._transcripts: dict[str, Transcript] = {}
        self._finishing: set[Work] = set()
        self._in_doubt: set[int] = set()  # commits that would have taken it, and may have landed

    @property
    def holding(self) -> bool:
        return self.epoch == self.lease.epoch and self.gone is None

    @property
    def draining(self) -> bool:
        return self._process.draining

    @property
    def watched(self) -> bool:
        """Whether this process needs to know of others' commits as they happen.

        It does if it may have taken the session unawares: nobody else would let that go.
        """
        return self.feed.followers > 0 or self.holding or bool(self._in_doubt)

    def due(self, state: State) -> list[Work]:
        """A process that is leaving finishes its calls and its replies, and begins no step."""
        due = work_due(state)
        if not self._process.draining:
            return due
        return [work for work in due if isinstance(work, RunCall) or work in self._finishing]

    def begin_draining(self) -> None:
        """A reply that has begun to stream may finish. A harness's step has no end in sight."""
        for step, so_far in self.requests.items():
            run = self.state.at_step(step.run_id, step.step) if self.holding else None
            begun = self.feed.shown(step.run_id) or so_far().usage.output_tokens
            if run and begun and not run.in_step:
                self._finishing.add(step)

    def add_dependent(self) -> None:
        self.dependents += 1
        self._process.expedite(self)

    async def commit(
        self, command: Command | Prepare, *, epoch: int | None = None, also: Also | None = None
    ) -> list[Fact]:
        """Decide a command and make its facts durable. A driver passes its epoch.

        Cancelling the caller does not cancel the commit, which may already be on its way to disk.
        """
        try:
            self.check()
            committing = self._commit(command, epoch=epoch, also=also)
            return await self._process.commits.start_shielded(committing)
        except StorageError as error:
            if epoch is not None and is_too_new(error):
                raise Fenced from error
            raise

    async def conclude(self, outcome: Command, epoch: int) -> None:
        """As `commit`, for the outcome of a driver's work, which is ignored if it comes twice."""
        try:
            await self._process.commits.run_here(lambda: self._commit(outcome, epoch=epoch))
        except StorageError as error:
            if is_too_new(error):
                raise Fenced from error
            raise

    def is_moot(self, command: BeginStep) -> bool:
        """Whether the driver's command would change nothing, with no commit on its way that could
        alter that. Asking is much quicker than committing."""
        if self._lock.locked() or self._process.draining:
            return False
        return begins_unchanged(self.state, command, self._process.limits)

    async def claim(self, claim: Claim, abandoned: Lease) -> None:
        """Become the driver, or only clear the way for one, unless the lease has moved on."""
        self.check()
        command = Recover(self.binding.on_restart) if claim == "take" else Tick()
        committing = self._commit(command, claim=claim, abandoned=abandoned)
        await self._process.commits.start_shielded(committing)

    def show(self, delta: Delta) -> None:
        """To followers here, and in other processes."""
        if run := self.state.running(delta.run_id):
            place = self.state.head, run.step, self.feed.shown(run.id)
            self._process.dispatcher.tell(Fragment(self.id, *place, delta))
            self.feed.show(delta)

    async def refresh(self) -> None:
        """Catch up with what other processes have committed."""
        async with self._lock:
            await self._catch_up()

    async def transcript(self, thread_id: str) -> Transcript:
        """Loaded once, and from then on kept up to date."""
        if (transcript := self._transcripts.get(thread_id)) is None:
            async with self._lock:
                if (transcript := self._transcripts.get(thread_id)) is None:
                    transcript = await self.store.transcript(self.id, thread_id, self.state.head)
                    self._transcripts[thread_id] = transcript
        return transcript

    def unmoving(self) -> AbstractAsyncContextManager[None]:
        """Within this, no fact is published."""
        return self._lock

    def keep_flow(self, run_id: str, flow: WarmFlow | None) -> None:
        if earlier := self.flows.pop(run_id, None):
            earlier.close()
        if flow is not None:
            self.flows[run_id] = flow

    def begin_transcript(self, opening: Sequence[Fact]) -> None:
        """Given all of a new session's facts, its first step need not read them back."""
        transcript = self._transcripts[self.state.root.id] = Transcript()
        for fact in opening:
            transcript.add(fact)

    def forget_transcripts(self) -> None:
        self._transcripts.clear()

    def check(self) -> None:
        if self.gone is not None:
            raise type(self.gone)(str(self.gone), code=self.gone.code)

    def end(self, why: RetinueError) -> None:
        """From now on, everyone who uses or waits on this session gets `why`."""
        self.gone = why
        self.feed.wake()

    def abandon(self) -> None:
        """Stop driving it as a crash would, so that it is recovered."""
        self._distrust_files()
        self.epoch = None
        self.feed.wake()

    def publish(self, facts: Sequence[Fact], state: State, lease: Lease) -> None:
        if self.holding and lease.epoch != self.epoch:  # It has been fenced.
            self._distrust_files()
        before, self.state, self.lease = self.state, state, lease
        self._in_doubt.clear()
        ended = None
        for fact in facts:
            self.feed.add(fact)
            if flow := self.flows.get(fact.run_id):
                flow.add(fact)
            if type(fact) is f.RunEnded:  # Far quicker than an `isinstance` that fails.
                self.keep_flow(fact.run_id, None)
                ended = fact.turn_id if fact.run_id == fact.turn_id else ended
            elif type(fact) is f.ThreadOpened and self._begins_transcript(fact):
                self._transcripts[fact.thread_id] = Transcript()
            elif type(fact) is f.Rewound:  # It may hide a summary, which cannot be undone.
                self._transcripts.pop(fact.thread_id, None)
            if transcript := self._transcripts.get(fact.thread_id):
                transcript.add(fact)
        if ended is not None:
            own = (fact for fact in facts if fact.turn_id == ended)
            self.last_ended = reduce(apply_to_turn, own, before.turns.get(ended))
            self._forget_members()
        elif self.flows and len(self._transcripts) > WARM_THREADS:  # A flow may open thousands.
            self._forget_members()
        self.feed.wake()

    async def _commit(
        self,
        command: Command | Prepare,
        *,
        epoch: int | None = None,
        claim: Claim | None = None,
        abandoned: Lease | None = None,
        also: Also | None = None,
    ) -> list[Fact]:
        """Room is reserved before a decision, and given back unless that took the session."""
        await self._lock.acquire()
        self.committing = True
        try:
            while True:
                self.check()
                if epoch is not None and epoch != self.lease.epoch:
                    raise Fenced
                if claim and (abandoned != self.lease or (claim == "take" and self.holding)):
                    return []
                # A refusal, or a decision to do nothing, counts only if the state was current.
                try:
                    ready = await command() if callable(command) else command
                    facts = await self._attempt(ready, also, claim)
                except StorageError:
                    raise  # It may have landed, so deciding again could do it twice.
                except (Conflict, RetinueError):
                    if not await self._catch_up():
                        raise
                else:
                    if facts is not None or epoch is not None or not await self._catch_up():
                        return facts or []
        finally:
            self.committing = False
            self._lock.release()
            self._process.release(self)

    async def _attempt(
        self, command: Command, also: Also | None, claim: Claim | None
    ) -> list[Fact] | None:
        """The facts that were committed, or None if there was nothing to write.

        Taking the session and letting it go ride on the commits that begin and end its work.
        """
        process, held, now = self._process, self.lease, self.clock.now()
        holding = self.holding and claim is None
        holder = held.holder if holding else self._holder_for(claim)
        if claim == "take" and holder is None:
            return None
        driving = holder is not None and not process.draining
        moment = Moment(now, driving, process.limits, self.requests if holding else None)
        decision = decide(self.state, command, moment)
        if holding and self._gives_way(decision.state):
            decision = decide(self.state, command, replace(moment, driving=False))

        lease, version = held, self.version.after(decision.facts)
        keeping = holder is not None and bool(self.due(decision.state))
        if keeping != holding or (claim and held.holder is not None):
            lease = Lease(holder if keeping else None, held.epoch + 1)
        beside = also(decision.facts) if also else ()
        if lease.holder is None:
            successor, dispatching = process.dispatcher.hand_on(
                self.id,
                self.tenant,
                self.binding.route,
                version.reader,
                held,
                runnable=needs_driver(decision.state),
            )
            lease = Lease(successor, held.epoch + 1) if successor else lease
            beside = [*beside, *dispatching]
        if not decision.facts and lease == held and not beside:
            return None
        due = needs_driver(self.state)
        commit = LogCommit(decision.facts, decision.state, held, lease, now, beside, version, due)
        await self._append(commit, keeping=keeping, taking=keeping and not holding)
        return decision.facts

    async def _append(self, commit: LogCommit, *, keeping: bool, taking: bool) -> None:
        try:
            await self.store.append(commit)
        except StorageError:
            if taking:
                self._in_doubt.add(commit.id)
            raise
        was_abandoned = not taking and self.epoch is None  # while this was on its way
        self.epoch = commit.lease.epoch if keeping and not was_abandoned else None
        self.version = commit.version
        self.publish(commit.facts, commit.state, commit.lease)
        self._process.committed(self, taken=taking)

    def _holder_for(self, claim: Claim | None) -> str | None:
        takes = claim == "take" if claim else self._is_free()
        holder = self._process.holder_for(self) if takes else None
        return holder if holder and self._process.reserve(self) else None

    def _gives_way(self, after: State) -> bool:
        """In a full process, a session's next turn goes to the back of the queue."""
        ending, following = self.state.turn, after.turn
        if ending is None or following is None or ending.id == following.id:
            return False
        return not self.dependents and self._process.dispatcher.is_full()

    def _is_free(self) -> bool:
        """Unheld, with nothing left running that would have to be recovered first."""
        return self.lease.holder is None and not any(run.driven for run in self.state.active())

    async def _catch_up(self) -> bool:
        """Says whether anything had changed.

        The lease and the facts are published together, so that a fenced driver never mistakes its
        successor's calls for its own.
        """
        self.check()
        record = await self._record()
        head, changed = record.checkpoint.head, record.lease != self.lease
        if head == self.state.head and not changed:
            return False
        if record.floor > self.state.head + FAR_BEHIND and not self.watched:
            await self._reload()
            return True
        facts = [fact async for fact in self.store.facts.scan(self.id, self.state.head, head)]
        state = self.state
        for fact in facts:
            state = apply(state, fact)
        taken = await self._was_taken(record.lease)
        self.version = record.version
        self.publish(facts, state, record.lease)
        if taken and self._process.holder_for(self) == record.lease.holder:
            self.epoch = record.lease.epoch
            self._process.committed(self, taken=True)
        return True

    async def _record(self) -> SessionRecord:
        """A session that is deleted, or that only a newer release can read, ends here."""
        try:
            return await self.store.sessions.get(self.id)
        except SessionNotFound as deleted:
            self.end(deleted)
            raise
        except StorageError as error:
            if is_too_new(error):
                if self.holding:  # Nobody would take it from a process that is alive.
                    await self.store.sessions.let_go(self.id, self.lease.epoch)
                self.end(error)
            raise

    async def _reload(self) -> None:
        """Skip the turns that other processes have finished, as a first load would."""
        record, state = await self.store.load(self.id)
        self.forget_transcripts()
        for run_id in list(self.flows):
            self.keep_flow(run_id, None)
        self.feed.drafts.clear()
        self.version = record.version
        self.publish([], state, record.lease)

    async def _was_taken(self, lease: Lease) -> bool:
        """Whether the lease is from a commit of ours whose answer was lost. Nothing was started
        under it, so there is nothing to recover."""
        if not self._in_doubt or lease.epoch != self.lease.epoch + 1:
            return False
        return await self.store.facts.commit_at(self.id, self.state.head + 1) in self._in_doubt

    def _distrust_files(self) -> None:
        if self.store.copies is not None:
            self.store.copies.distrust(self.id)

    def _begins_transcript(self, fact: f.ThreadOpened) -> bool:
        return self.holding and not fact.restored and fact.thread.runtime != f.FLOW

    def _forget_members(self) -> None:
        wanted = {self.state.root.id, *(run.thread_id for run in self.state.active())}
        self._transcripts = {id: kept for id, kept in self._transcripts.items() if id in wanted}
