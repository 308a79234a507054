"""What each expert of a session has used. It reads the whole log."""

from collections import defaultdict
from dataclasses import dataclass, field

from retinue.core import facts as f
from retinue.core.usage import Usage
from retinue.engine.live import LiveSession


@dataclass
class Share:
    runs: int = 0
    usage: Usage = field(default_factory=Usage)
    models: set[str] = field(default_factory=set)


async def shares_by_expert(live: LiveSession, until: int) -> dict[str, Share]:
    experts: dict[str, str] = {}
    shares: defaultdict[str, Share] = defaultdict(Share)
    async for fact in live.store.facts.scan(live.id, 0, until):
        if isinstance(fact, f.RunQueued):
            experts[fact.thread_id] = fact.expert_id
            shares[fact.expert_id].runs += 1
        elif isinstance(fact, f.Spending) and fact.thread_id in experts:
            share = shares[experts[fact.thread_id]]
            share.usage += fact.usage
            if isinstance(fact, f.ModelReplied):
                share.models.add(fact.model)
    return dict(shares)
