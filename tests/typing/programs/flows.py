from typing import assert_type

from pydantic import BaseModel

from retinue import App, Event, Expert, Flow, Listener, Schedule, flow, sync, tool


class Verdict(BaseModel):
    good: bool


judge = Expert("judge", output_type=Verdict)
writer = Expert("writer")


@tool(approval=True)
async def publish(text: str) -> int:
    return len(text)


@flow(experts=[judge, writer])
async def digest(flow: Flow[None], day: str) -> list[Verdict]:
    assert_type(await flow.run("draft", writer, day), str)
    assert_type(await flow.step("upper", str.upper, day), str)
    assert_type(await flow.step("publish", publish, day), int)
    assert_type(await flow.ask("go?", day, bool), bool)
    assert_type(await flow.ask("go?", day, bool, timeout=60), bool | None)
    return await flow.gather(*(flow.run(key, judge, day) for key in "ab"))


async def notify(session_id: str, event: Event) -> None: ...


async def main() -> None:
    async with App("db", listeners=[Listener("all", notify)]) as app:
        assert_type(await app.run(digest, "today"), list[Verdict])
        assert_type(await app.schedules.set("it", digest, "today", cron="0 3 * * *"), Schedule)


def blocking(app: sync.App) -> None:
    assert_type(app.schedules.get("it"), Schedule)
