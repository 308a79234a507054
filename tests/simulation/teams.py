"""Random teams: each as a definition, and as the rights that its experts should end up with."""

from dataclasses import dataclass, field
from math import inf

from retinue import Launcher, Team


@dataclass
class Rights:
    delegates: bool = False  # it holds the six tools
    coordinates: bool = False
    sees: list = field(default_factory=list)
    spawn: list = field(default_factory=list)
    interact: list = field(default_factory=list)
    concurrency: float = inf
    depth: float = inf
    is_flow: bool = False
    steps: float = inf  # how many of a flow's may run at once


class RandomTeam:
    """`expert(id, tools)` makes each expert. `rights` is keyed by the id that its runs carry."""

    def __init__(self, rng, expert, flows):
        self._rng, self._expert, self._flows = rng, expert, flows
        self.rights = {}
        self.definition = rng.choices(
            [self._outer_team, self._launchers, self._root_flow], [5, 1, 1.5]
        )[0]()
        self.rights["lead"].coordinates = True

    def _root_flow(self):
        experts = [self._holder("a"), self._holder("boss", [self._holder("aide")])]
        if self._rng.random() < 0.4:
            experts.append(self._flow("routine", [self._holder("hand")]))
        return self._flow("lead", experts)

    def _launchers(self):
        below = [self._holder("c")]
        for id in "ba":
            below.append(self._holder(id, below))
        return self._holder("lead", below)

    def _outer_team(self):
        rng = self._rng
        members = [self._holder(id) for id in "abc"[: rng.randint(1, 3)]]
        if rng.random() < 0.2:
            members.append(self._holder("boss", [self._holder("aide")]))
        if rng.random() < 0.35:
            members.append(self._flow("routine", [self._holder("hand")]))
        if rng.random() < 0.2:
            crew = [self._holder(id) for id in "pq"]
            members.append(self._team("crew", self._expert("chief", []), crew, seat="crew"))
        return self._team("team", self._holder("lead"), members, seat="lead")

    def _holder(self, id, experts=()):
        self.rights[id] = Rights()
        if not experts:
            return self._expert(id, [])
        ids, limits = [expert.id for expert in experts], self._limits()
        self._grant(id, ids, ids, [], limits)
        return self._expert(id, Launcher(list(experts), *limits).tools)

    def _flow(self, id, experts):
        ids, limits = [expert.id for expert in experts], self._limits()
        self.rights[id] = Rights(is_flow=True, steps=limits[0])
        self._grant(id, ids, ids, [], limits)
        return self._flows.expert(id, experts, *limits)

    def _team(self, id, coordinator, members, seat):
        ids, limits = [member.id for member in members], self._limits()
        spawn, interact = self._map(ids), self._map(ids)
        self._grant(seat, ids, ids, [], limits).coordinates = True
        for member in ids:
            self._grant(member, ids, spawn[member], interact[member], limits)
            if self.rights[member].is_flow:
                mates = (m for m in members if m.id in spawn[member] and m.id != member)
                self._flows.runnable[member] |= {mate.id: mate for mate in mates}
        return Team(id, coordinator, members, spawn, interact, *limits)

    def _grant(self, id, sees, spawn, interact, limits):
        rights = self.rights.setdefault(id, Rights())
        rights.delegates = True
        rights.sees += sees
        rights.spawn += spawn
        rights.interact += interact
        rights.concurrency = min(rights.concurrency, limits[0])
        rights.depth = min(rights.depth, limits[1])
        return rights

    def _map(self, ids):
        share = self._rng.choice([0.3, 0.7, 1, 1])
        return {id: [other for other in ids if self._rng.random() < share] for id in ids}

    def _limits(self):
        return self._rng.choice([1, 1, 2, 3, 4]), self._rng.choice([1, 2, 3, 3, 4])
