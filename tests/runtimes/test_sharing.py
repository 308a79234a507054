import gc
import weakref

import pytest

from retinue import App, Expert
from retinue.engine.experts.registry import RECENT_TEAMS
from retinue.testing import ScriptedModel
from tests.support.provider import MODELS


@pytest.mark.sqlite
async def test_experts_that_differ_in_settings_share_a_connection(database, provider):
    provider.script(lambda request: str(request.body["seed"]))
    async with App(database) as app:
        for seed in (1, 2, 3):
            expert = Expert("a", model=MODELS["chat"], model_settings={"seed": seed})
            assert await app.run(expert, "Go") == str(seed)
        from openai import AsyncOpenAI

        clients = [each for each in gc.get_objects() if type(each) is AsyncOpenAI]
        assert (
            sum(
                str(each.base_url).startswith(provider.url) and not each.is_closed()
                for each in clients
            )
            == 1
        )


@pytest.mark.sqlite
async def test_a_given_model_is_not_kept_once_nothing_uses_it(database):
    async with App(database) as app:
        models = []
        for _ in range(RECENT_TEAMS + 2):
            model = ScriptedModel("Hi")
            models.append(weakref.ref(model))
            await app.run(Expert("a", model=model), "Go")
        gc.collect()
        assert models[0]() is None
