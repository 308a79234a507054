import asyncio

import pytest

from retinue import App
from retinue.app.edge import wiring_of


@pytest.mark.sqlite
async def test_a_memory_write_takes_no_more_steps_in_a_store_ten_times_the_size(database):
    async with App(database, drive=False) as app:
        db, store = wiring_of(app).store.db, await app.memories.create("notes")

        async def steps_after_adding(numbers):
            await asyncio.gather(*(app.memories.write(store.id, f"/a/{n}", "x") for n in numbers))
            steps, path = [], f"/b/{numbers.stop}"
            with db._writer.connection as writer, db._reader as reader:
                for connection in (writer, reader):
                    connection.set_progress_handler(lambda: steps.append(1), 1)
            first = await app.memories.write(store.id, path, "one")
            await app.memories.write(store.id, path, "two", version=first.version)
            return len(steps)

        few, many = await steps_after_adding(range(50)), await steps_after_adding(range(50, 500))
    assert many < 1.3 * few
