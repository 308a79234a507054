"""What logs of format 4 leave out, filled in, so that the fold need not know their age."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from msgspec.structs import replace

from retinue.core import facts as f
from retinue.core.facts import Fact


def filled_in(commit: Sequence[Fact]) -> Iterator[Fact]:
    """A delegated run did not name its call, whose result was always the very next fact."""
    for fact, following in zip_longest(commit, commit[1:]):
        match fact, following:
            case f.RunQueued(parent_id=str(), call_id=None), f.CallFinished(result=result):
                yield replace(fact, call_id=result.call_id)
            case _:
                yield fact
