"""Running one seed, which decides the story too."""

import asyncio
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.simulation.actors import schemas_built_once
from tests.simulation.control import ControlWorld
from tests.simulation.loop import SeededLoop, seeded_entropy
from tests.simulation.sqlite import SQLiteFile
from tests.simulation.world import World

IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None  # where a sync costs nothing
STORIES = [World, World, World, ControlWorld]


@dataclass
class Outcome:
    seed: int
    failure: Exception | None
    digest: str  # of every fact, ids and times included
    commits: list
    seen: Counter


def simulate(seed, databases=SQLiteFile):
    with (
        tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder,
        databases.fresh(Path(folder)) as database,
        seeded_entropy(seed),
        schemas_built_once(),
    ):
        world = STORIES[seed % len(STORIES)](seed, database)
        with asyncio.Runner(loop_factory=lambda: SeededLoop(world.rng)) as runner:
            runner.run(world.run())
    audit = world.audit
    return Outcome(seed, world.failure, audit.digest(), audit.commits, +world.ledger.seen)
