"""An event loop with no threads and no real time, so that a seed decides every interleaving."""

import asyncio
import random
import selectors
from contextlib import contextmanager
from unittest.mock import patch


class _Jump(selectors.SelectSelector):
    """Where a real selector would sleep, this one moves the time on."""

    time = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting, and no timer is set"
        self.time += timeout
        return []


class SeededLoop(asyncio.SelectorEventLoop):
    """Runs what is meant for a thread at once, and hands the outcome over a random moment later.

    `after_job` is called after each such job, and so after each transaction.
    """

    def __init__(self, rng):
        self._jump = _Jump()
        super().__init__(self._jump)
        self._rng = rng
        self._busy_until = {}
        self.after_job = lambda: None

    def time(self):
        return self._jump.time

    def call_soon_threadsafe(self, callback, *args, context=None):
        return self.call_soon(callback, *args, context=context)

    def run_in_executor(self, executor, func, *args):
        future = self.create_future()
        try:
            settle, outcome = future.set_result, func(*args)
        except Exception as error:
            settle, outcome = future.set_exception, error
        self.after_job()
        self.call_at(self.answer_time(executor), lambda: future.cancelled() or settle(outcome))
        return future

    def answer_time(self, channel):
        """A random moment from now. A thread, or a connection, keeps its order."""
        start = max(self.time(), self._busy_until.get(channel, 0))
        self._busy_until[channel] = done = start + self._rng.uniform(0.0001, 0.002)
        return done


class JobsOnTheLoop:
    """In place of the store's thread."""

    def __init__(self, name):
        pass

    def run(self, job, *arguments):
        return asyncio.get_running_loop().run_in_executor(self, job, *arguments)

    def submit(self, answer, job, *arguments):
        def answered(future):
            error = future.exception()
            answer(None if error else future.result(), error)

        self.run(job, *arguments).add_done_callback(answered)

    def stop(self):
        pass


@contextmanager
def seeded_entropy(seed):
    """Ids, commit ids and jitter come from the seed."""
    source, before = random.Random(f"entropy {seed}"), random.getstate()
    random.seed(seed)
    try:
        with patch("os.urandom", source.randbytes), patch("random._urandom", source.randbytes):
            yield
    finally:
        random.setstate(before)
