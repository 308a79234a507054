import asyncio

import pytest

from retinue import InvalidInput
from retinue.testing import ManualClock


async def test_timers_fire_when_reached_earliest_first():
    clock, fired = ManualClock(100), []
    for when in (130, 110, 120, 90):
        clock.call_at(when, lambda when=when: fired.append(when))
    clock.advance(20)
    await asyncio.sleep(0)
    assert (clock.now(), fired) == (120, [90, 110, 120])


async def test_a_timer_can_be_cancelled_until_it_has_run():
    clock, fired = ManualClock(0), []
    early, late = (clock.call_at(1, lambda: fired.append(1)) for _ in range(2))
    early()
    clock.advance(1)
    late()
    await asyncio.sleep(0)
    assert fired == []


async def test_another_thread_may_advance_it():
    clock, fired = ManualClock(0), asyncio.Event()
    clock.call_at(5, fired.set)
    await asyncio.gather(fired.wait(), asyncio.to_thread(clock.advance, 5))
    assert clock.now() == 5


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf"), "1"])
def test_it_moves_only_forward(seconds):
    with pytest.raises(InvalidInput):
        ManualClock().advance(seconds)
