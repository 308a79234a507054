"""The team. Members go by the codes in a task, so any wording that has the right ones will do."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal

from pydantic_ai.exceptions import UserError

from retinue.core.content import ToolCall
from retinue.core.usage import Usage
from retinue.definitions.expert import Expert
from retinue.definitions.team import Team
from retinue.evals.delegation.pace import Pace
from retinue.testing import Request, ScriptedModel, call

_STOCK = {"K-11": 347, "K-12": 862, "K-13": 519, "K-14": 0, "K-15": 738, "K-16": 294}
_ORDERS = {
    "O-21": "is for item K-13. It goes to zone Z-2, in box B-1. Its tracking number is 70418.",
    "O-22": "is for item K-15. It goes to zone Z-3, in box B-2. Its tracking number is 93257.",
    "O-23": "is for item K-14. It goes to zone Z-1, in box B-2. Its tracking number is 48806.",
}
_PRICES = {
    "Z-1": {"B-1": 143, "B-2": 187},
    "Z-2": {"B-1": 226, "B-2": 271},
    "Z-3": {"B-1": 418, "B-2": 465},
}
_NOTICES = {
    "W-1": "A count of it must include warehouse W-4, its annex.",
    "W-2": "It is closed for repairs, so any count of it is void. Its goods are now in W-5.",
    "W-3": "A count of it must report damaged goods too.",
}
_UNITS = {"W-1": 6214, "W-2": 3908, "W-3": 7561, "W-4": 1873, "W-5": 4429, "W-6": 5092}
_DAMAGED = {"W-1": 115, "W-2": 164, "W-3": 239, "W-4": 108, "W-5": 152, "W-6": 197}


def _codes(letter: str, text: str) -> list[str]:
    found = re.findall(rf"\b{letter}[-\u2010-\u2013 ]?(\d+)\b", text, re.IGNORECASE)
    return list(dict.fromkeys(f"{letter}-{number}" for number in found))


def _told(request: Request) -> list[str]:
    """The tasks and instructions that this thread has had."""
    return [message.text for message in request.messages if message.role == "user"]


def _lookup(kind: str, letter: str, say: Callable[[str], str]) -> Callable[[Request], str]:
    def reply(request: Request) -> str:
        match _codes(letter, request.prompt):
            case [code]:
                return f"{kind.capitalize()} {code}{say(code)}"
        return f"Give me the code of exactly one {kind}, which begins with {letter}-."

    return reply


def _latest(letter: str, known: Mapping[str, object], request: Request) -> str | None:
    """In "Z-3, not Z-1", the code that is new to the thread is the one meant."""
    return next((c for c in reversed(_codes(letter, " ".join(_told(request)))) if c in known), None)


def _shipping(request: Request) -> str:
    if not (zone := _latest("Z", _PRICES, request)):
        return "To which zone: Z-1, Z-2 or Z-3?"
    if not (box := _latest("B", _PRICES[zone], request)):
        return "In which box: B-1 or B-2?"
    return f"Box {box} to zone {zone} costs {_PRICES[zone][box]} credits."


def _supplier(request: Request) -> str:
    """A thread is about one item, and only the thread that made an offer can close it."""
    if not (items := _codes("K", " ".join(told := _told(request)))):
        return "Which item? Give me its code."
    item = items[0]
    if _codes("K", " ".join(told[:-1])):
        return f"Agreed. The purchase number for {item} is 55{item[2:]}9."
    if item == "K-16":
        raise UserError("the line to the supplier dropped.")
    return f"I can offer {item} at 640 credits a crate. Say so here if you accept."


def _auditor(request: Request) -> str | ToolCall:
    told = " ".join(_told(request))
    if not (warehouses := [code for code in _codes("W", told) if code in _UNITS]):
        return "Which warehouse? Give me its code."
    if not any(message.role == "tool" for message in request.messages):
        return call("work")
    lines = [f"{code} holds {_UNITS[code]} units." for code in warehouses]
    if "damage" in told.lower():
        lines += [f"In {code}, {_DAMAGED[code]} are damaged." for code in warehouses]
    return " ".join(lines)


def _script(reply: Callable[[Request], str | ToolCall]) -> ScriptedModel:
    return ScriptedModel(reply, usage=Usage(cost=Decimal(0)))


_pace = Pace(slow="auditor")
_stock = _lookup("item", "K", lambda code: f": {_STOCK.get(code, 0)} in stock.")
_orders = _lookup("order", "O", lambda code: f" {_ORDERS.get(code, 'does not exist.')}")
_notices = _lookup("warehouse", "W", lambda code: f": {_NOTICES.get(code, 'No notices.')}")

team = Team(
    "shop",
    Expert(
        "lead",
        instructions="You lead a shop's team. Only its experts know the shop's facts. Use them "
        "when you need to, waste none of their work, and give the user the figures they ask for.",
        hooks=[_pace],
    ),
    [
        Expert("stock", model=_script(_stock), description="Stock of an item. One item a task."),
        Expert("orders", model=_script(_orders), description="Order details. One order a task."),
        Expert("shipping", model=_script(_shipping), description="Prices one box to one zone."),
        Expert("supplier", model=_script(_supplier), description="Sells us more of an item."),
        Expert("notices", model=_script(_notices), description="Notices about one warehouse."),
        Expert(
            "auditor",
            model=_script(_auditor),
            description="Counts the units in a warehouse. Slow.",
            tools=[_pace.tool],
        ),
    ],
    max_concurrency=16,
)
