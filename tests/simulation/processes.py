"""One app on the shared database, with a database connection that fails and a way to die."""

from retinue import App, StorageError
from retinue.app.edge import wiring_of
from retinue.testing import Crash
from tests.simulation.audit import SESSION


class Process:
    @classmethod
    async def start(cls, world, *, drives):
        process = cls()
        process.world, process.drives, process.live = world, drives, None
        with world.database.linking() as process.link:
            process.app = await App.open(
                world.database.location,
                experts=[world.definition, *world.schedules.experts] if drives else [],
                drive=drives,
                deps=process,
                on_restart=world.policy,
                drain_timeout=0.03,
                limits=world.limits,
                clock=world.clock,
                **world.app_options,
                **world.database.options,
            )
        process._crash, process._outage = Crash(process.app), 0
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
        self.world.ledger.seen["crash"] += 1
        self.link.up = False
        self._crash.now()

    def _failing_reads(self, read):
        async def failing(*args):
            if self._outage and self.world.stormy and self.world.rng.random() < 0.3:
                raise StorageError("A simulated read failed.")
            return await read(*args)

        return failing

    def _failing_writes(self, write):
        """A write fails, or its process dies, either before it lands or after."""
        world, rng = self.world, self.world.rng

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
