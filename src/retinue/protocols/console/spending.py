"""What each expert of a session has used. It reads the whole log."""

from collections import defaultdict
from dataclasses import dataclass, field

from retinue.core.usage import Usage
from retinue.service.reading import SessionReader
from retinue.views.events import Prompted, UsageAdded


@dataclass
class Share:
    runs: int = 0
    usage: Usage = field(default_factory=Usage)
    models: set[str] = field(default_factory=set)


async def shares_by_expert(session: SessionReader, until: int) -> dict[str, Share]:
    shares: defaultdict[str, Share] = defaultdict(Share)
    async for event in session.events(0, until):
        if isinstance(event, Prompted):
            shares[event.expert_id].runs += 1
        elif isinstance(event, UsageAdded) and event.run_id:
            share = shares[event.expert_id]
            share.usage += event.usage
            share.models |= {event.model} if event.model else set()
    return dict(shares)
