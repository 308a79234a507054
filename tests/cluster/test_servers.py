"""Two real servers on one database. Neither is a worker, and both drive."""

import asyncio
from contextlib import aclosing

import httpx2

from retinue import App
from retinue.core import facts as f
from tests.cluster.customer import KEY, SERVER_SETTINGS, Customer, ends_turn
from tests.cluster.processes import Process
from tests.cluster.waiting import until


async def read_until(customer, wanted):
    async with aclosing(customer.stream()) as events:
        while not wanted(await anext(events)):
            pass


async def test_two_servers_keep_one_order_and_a_client_may_move_between_them(url, tmp_path):
    command = ["serve", "tests.cluster.mason:MASON", "--db", url, "--port", 0]
    one, two = (Process(*command, log=tmp_path / "log", **SERVER_SETTINGS) for _ in range(2))
    reachable = [one]
    async with one, two, Customer(reachable) as client, Customer([two]) as other:
        await client.begin("mason")
        other.session_id = client.session_id
        sites = [tmp_path / str(n) for n in range(10)]
        for site in sites:
            site.mkdir()
        await asyncio.gather(*((client, other)[n % 2].prompt(str(s)) for n, s in enumerate(sites)))

        # The client leaves in mid-turn, and the work goes on without it.
        await read_until(client, lambda event: event["type"] == "agent.tool_use")
        for site in sites:
            (site / "permit").touch()
        await until(lambda: all((site / "built").exists() for site in sites))
        reachable[:] = [two]
        await read_until(client, ends_turn)
        assert client.seen == await other.listed()

    async with App(url, drive=False) as app:
        facts = await (await app.get_session(client.session_id)).list_events(limit=1000)
    queued = [fact.run_id for fact in facts if isinstance(fact, f.RunQueued)]
    bounds = [fact.run_id for fact in facts if isinstance(fact, f.RunStarted | f.RunEnded)]
    assert bounds == [id for id in queued for _ in ("started", "ended")]
    builders = [pid for site in sites for pid in (site / "begun").read_text().split()]
    assert (len(builders), len(set(builders))) == (10, 1)


async def test_a_keys_rate_is_counted_across_servers(url, tmp_path):
    settings = SERVER_SETTINGS | {"requests_per_minute": 3}
    command = ["serve", "--db", url, "--port", 0, "--no-drive"]
    one, two = (Process(*command, log=tmp_path / "log", **settings) for _ in range(2))
    async with one, two, httpx2.AsyncClient(headers={"x-api-key": KEY}, trust_env=False) as http:
        answers = await asyncio.gather(*(http.get(f"{s.url}/v1/agents") for s in [one, two] * 4))
    assert sorted(answer.status_code for answer in answers) == [200] * 3 + [429] * 5
    assert all(1 <= int(a.headers["retry-after"]) <= 20 for a in answers if not a.is_success)
