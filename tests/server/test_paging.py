import asyncio
from math import inf, nextafter
from operator import ge, gt, le, lt

from hypothesis import example, given, settings
from hypothesis import strategies as st

from retinue.server.paging import period
from retinue.server.wire import moment


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.floats(1e9, 4e9))
@example(1_800_000_000 + 1 / 128)  # Exactly between two microseconds.
def test_a_time_filter_goes_by_the_time_that_is_shown(at):
    shown, near = moment(at), [at]
    for _ in range(8):
        near = [nextafter(near[0], -inf), *near, nextafter(near[-1], inf)]
    for name, holds in ("gt", gt), ("gte", ge), ("lt", lt), ("lte", le):
        admitted = asyncio.run(period(**{name: shown}))
        assert [each in admitted for each in near] == [holds(moment(each), shown) for each in near]
