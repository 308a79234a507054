from typing import Literal, assert_type

from pydantic import BaseModel

from retinue import App, Expert, Team, sync


class Yes(BaseModel):
    because: str


class No(BaseModel):
    instead: str


plain = Expert("plain")
one = Expert("one", output_type=Yes)
many = Expert("many", output_type=list[Yes])
either = Expert("either", output_type=Yes | No)
label = Expert("label", output_type=Literal["spam", "ham"])


async def ask(app: App) -> None:
    assert_type(await app.run(plain, "?"), str)
    assert_type(await app.run(one, "?"), Yes)
    assert_type(await app.run(many, "?"), list[Yes])
    assert_type(await app.run(label, "?"), Literal["spam", "ham"])
    session = await app.create_session(Team("team", coordinator=either, members=[plain]))
    assert_type(await (await session.prompt("?")).result(), Yes | No)


def ask_blocking(app: sync.App) -> None:
    assert_type(app.run(either, "?"), Yes | No)
    assert_type(app.create_session(label).prompt("?").result(), Literal["spam", "ham"])
