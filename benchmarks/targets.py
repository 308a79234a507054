"""What Retinue must reach. A target is judged when the run has the figures for it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from benchmarks.contenders import CONTENDERS, TITLES, Api

Figures = dict[str, dict[str, float]]
"""By the figure's name, and then by contender."""

CROWD = "Turns a second, 100 sessions at once"
FRESH = "A turn in a fresh session, ms"
API_CROWD = "{} format, 100 sessions at once, turns a second"
API_TURN = "{} format, {:,} messages, ms"
FUNCTION = "Turns a second with `FunctionModel`, 100 sessions at once"
ONE_TURN = "A process that runs one turn, s"
GROWTH = "Chat Completions, a turn's CPU at {:,} messages, ms"
BUILD = "Import and build an agent, s"
COLD = "A prompt accepted on a cold session of {:,} turns, ms"
CHILDREN = "A turn with {} children, ms"

DURABLE_PEERS = [id for id, each in CONTENDERS.items() if each.durable and id != "retinue"]

Reading = Callable[[Figures], float]


def _ours(name: str) -> Reading:
    return lambda figures: figures[name]["retinue"]


def _best(best: Callable[..., float], name: str, peers: list[str] = DURABLE_PEERS) -> Reading:
    return lambda figures: best(figures[name][id] for id in peers)


def _with(api: Api) -> list[str]:
    return [id for id in DURABLE_PEERS if api in CONTENDERS[id].apis]


def _ratio(above: Reading, below: Reading) -> Reading:
    return lambda figures: above(figures) / below(figures)


class Target(NamedTuple):
    what: str
    side: Literal["at least", "at most"]
    bound: float
    reading: Reading | None = None  # By default, Retinue's figure of the same name.

    def is_met_by(self, value: float) -> bool:
        return value >= self.bound if self.side == "at least" else value <= self.bound


def _in_format(api: Api) -> Iterator[Target]:
    title, peers = TITLES[api], _with(api)
    crowd = API_CROWD.format(title)
    what = f"{title} format, turns a second, against the best durable peer"
    yield Target(what, "at least", 3, _ratio(_ours(crowd), _best(max, crowd, peers)))
    for size, bound in (4, 0.7), (400, 0.4), (4000, 0.2):
        what, turn = f"A turn there at {size:,} messages", API_TURN.format(title, size)
        yield Target(what, "at most", bound, _ratio(_ours(turn), _best(min, turn, peers)))


def _chunk(title: str) -> Target:
    ours = _ours(f"CPU for a streamed chunk, {title}, µs")
    theirs = _ours(f"The same through pydantic-ai, {title}, µs")
    what = f"A streamed chunk, {title}, against pydantic-ai's path"
    return Target(what, "at most", 1 / 3, _ratio(ours, theirs))


TARGETS = [
    *_in_format("openai"),
    *_in_format("anthropic"),
    Target(
        "A turn's CPU at 2,000 messages, against 20",
        "at most",
        3,
        _ratio(_ours(GROWTH.format(2000)), _ours(GROWTH.format(20))),
    ),
    *map(_chunk, TITLES.values()),
    Target(
        "Turns a second with `ScriptedModel`, against the best durable peer",
        "at least",
        8,
        _ratio(_ours(CROWD), _best(max, CROWD)),
    ),
    Target(
        "The same with `FunctionModel`", "at least", 8, _ratio(_ours(FUNCTION), _best(max, CROWD))
    ),
    Target(
        "Turns a second, against Pydantic AI in memory",
        "at least",
        1,
        _ratio(_ours(CROWD), _best(max, CROWD, ["pydantic-ai"])),
    ),
    Target(
        "A turn in a fresh session, against the best durable peer",
        "at most",
        1 / 2,
        _ratio(_ours(FRESH), _best(min, FRESH)),
    ),
    Target("A turn, in durable one-row commits", "at most", 15),
    Target("The last 20 against the first 20", "at most", 2),
    Target("Database after 300 turns, MB", "at most", 0.985),
    Target(
        "Import and build an agent, against the best durable peer",
        "at most",
        1 / 3,
        _ratio(_ours(BUILD), _best(min, BUILD)),
    ),
    Target(
        "A process that runs one turn, against the same",
        "at most",
        0.8,
        _ratio(_ours(ONE_TURN), _best(min, ONE_TURN)),
    ),
    Target(
        "`retinue --help`, against the best peer's import",
        "at most",
        1 / 3,
        _ratio(_ours("`retinue --help`, s"), _best(min, BUILD)),
    ),
    Target(
        "A prompt on a cold session, 3,000 turns against 30",
        "at most",
        1.5,
        _ratio(_ours(COLD.format(3000)), _ours(COLD.format(30))),
    ),
    Target("That turn's answer, ms", "at most", 110),
    Target("Memory for 10,000 sessions awaiting approval, MB", "at most", 50),
    Target("Idle CPU with 10,000, % of a core", "at most", 1),
    Target(
        "A turn with 400 children, against 40",
        "at most",
        12,
        _ratio(_ours(CHILDREN.format(400)), _ours(CHILDREN.format(40))),
    ),
    # A tenth of the shortest interval at which Retinue polls for anything.
    Target("From a child's answer to its parent's next request, ms", "at most", 5),
]


def judge(figures: Figures) -> Iterator[tuple[Target, float]]:
    for target in TARGETS:
        with suppress(KeyError):
            yield target, (target.reading or _ours(target.what))(figures)
