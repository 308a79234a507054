"""Where a run stands in a model's queue. Tenants take turns, and a run keeps its place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from retinue.store.model_queue import ModelQueue, RunKey, Waiter

FRONT = 256
"""How many of a model's waiters are looked at."""


@dataclass(frozen=True)
class Request:
    """`tokens` and `duration` are estimates. `former` is a place that it gave up unused."""

    run: RunKey
    tenant: str
    model: str
    tokens: int
    duration: float
    at: float
    former: Waiter | None = None


async def places_of(
    requests: Sequence[Request],
    fronts: Mapping[str, Sequence[Waiter]],
    queue: ModelQueue,
    holder: str,
) -> list[Waiter]:
    """A newcomer goes in the round after its tenant's last. It never joins the round that is
    being served, or that one might not end."""
    sessions = {request.run[0] for request in requests if request.model in fronts}
    held = {(w.run, w.model): w for w in await queue.of_sessions(sessions)} if sessions else {}
    last: dict[tuple[str, str], int] = {}
    places = []
    for request in requests:
        model, tenant = lane = request.model, request.tenant
        if place := held.get((request.run, model), request.former):
            places.append(place._replace(tokens=request.tokens, holder=holder))
            continue
        if lane not in last:
            own = await queue.last_round(model, tenant) if model in fronts else 0
            last[lane] = max(own, _round_being_served(model, fronts))
        last[lane] += 1
        places.append(
            Waiter(last[lane], request.at, *request.run, model, tenant, request.tokens, holder)
        )
    return places


def _round_being_served(model: str, fronts: Mapping[str, Sequence[Waiter]]) -> int:
    """A model's queue starts level with the others, which it may meet at the provider's limit."""
    if front := fronts.get(model):
        return front[0].round
    return min((front[0].round for front in fronts.values() if front), default=0)
