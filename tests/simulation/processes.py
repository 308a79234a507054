"""One app on the shared file, with a database connection that fails and a way to die."""

from retinue import App, StorageError
from retinue.app.edge import wiring_of
from retinue.testing import Crash
from tests.simulation.audit import SESSION


class Process:
    @classmethod
    async def start(cls, world, *, drives):
        process = cls()
        process.drives = drives
        process.app = await App.open(
            world.path,
            experts=[world.definition] if drives else [],
            drive=drives,
            deps=world.actors,
            on_restart=world.policy,
            drain_timeout=0.03,
            limits=world.limits,
            clock=world.clock,
        )
        process._world, process._crash, process._outage = world, Crash(process.app), 0
        return process

    async def attach(self):
        self.session = await self.app.get_session(SESSION)
        wiring = wiring_of(self.app)
        self.live = await wiring.engine.session(SESSION)
        db = wiring.store.db
        db.read, db.write = self._failing_reads(db.read), self._failing_writes(db.write)

    @property
    def crashed(self):
        return self._crash.happened

    def crash(self):
        self._world.ledger.seen["crash"] += 1
        self._crash.now()

    def _failing_reads(self, read):
        async def failing(*args):
            if self._outage and self._world.stormy and self._world.rng.random() < 0.3:
                raise StorageError("A simulated read failed.")
            return await read(*args)

        return failing

    def _failing_writes(self, write):
        """A write fails, or its process dies, either before it lands or after."""
        world, rng = self._world, self._world.rng

        async def failing(*args):
            if not self._outage and rng.random() < world.failure_rate:
                self._outage = rng.choice([1, 1, 2, 3, 4, 7])
            fatal = self.drives and rng.random() < world.crash_rate
            if not (world.stormy and (self._outage or fatal)):
                return await write(*args)
            self._outage = max(0, self._outage - 1)
            landed = rng.random() < 0.4 and not self.crashed
            if landed:
                await write(*args)
            world.ledger.seen["failed write: " + ("landed" if landed else "lost")] += 1
            if fatal:
                self.crash()
            raise StorageError("A simulated write failed.")

        return failing
