import signal
from contextlib import suppress
from itertools import count

import pytest

from retinue import App, AppClosed
from retinue.testing import Crash
from tests.app.shop import Shop, order_until_killed
from tests.app.support import exit_code, process

pytestmark = [
    pytest.mark.parametrize("policy", ["interrupt", "continue"]),
    pytest.mark.parametrize("landed", [False, True], ids=["lost", "landed"]),
]
ENDINGS = {"interrupt": {"succeeded", "interrupted"}, "continue": {"succeeded"}}


async def crashes(shop, database, policy, commit, landed):
    async with App(database, on_restart=policy) as app:
        crash = Crash(app, at=commit, landed=landed)
        with suppress(AppClosed):
            await shop.order(app)
    return crash.happened


async def test_a_crash_at_every_commit(database, tmp_path, policy, landed):
    endings = []
    for commit in count(1):
        shop = Shop(tmp_path, f"commit-{commit}")
        if not await crashes(shop, database, policy, commit, landed):
            break
        endings.append(await shop.recover(database, policy))
    assert len(endings) >= 8
    assert set(endings) == ENDINGS[policy]


@pytest.mark.sqlite
async def test_a_second_crash_while_recovering(database, tmp_path, policy, landed):
    for commit in (1,) if policy == "interrupt" else (1, 2, 3):  # To interrupt takes one.
        shop = Shop(tmp_path, f"commit-{commit}")
        assert await crashes(shop, database, policy, 4, landed=False)  # Both tools have run.
        # The first commit finds the id taken.
        assert await crashes(shop, database, policy, 1 + commit, landed)
        await shop.recover(database, policy)
        assert len(shop.noted("charge")) == 1


@pytest.mark.sqlite
async def test_a_sigkill_at_every_commit(database, tmp_path, policy, landed):
    endings = []
    for commit in count(1):
        shop = Shop(tmp_path, f"commit-{commit}")
        with process(order_until_killed, shop, database, policy, commit, landed) as child:
            if (code := await exit_code(child)) == 0:
                break
        assert code == -signal.SIGKILL
        endings.append(await shop.recover(database, policy))
    assert len(endings) >= 8
    assert set(endings) == ENDINGS[policy]
