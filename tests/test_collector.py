import gc

import pytest

from retinue.collector import collector_paused


@pytest.mark.parametrize("enabled", [True, False])
def test_the_collector_is_left_as_it_was_found(enabled, request):
    request.addfinalizer(gc.enable)
    gc.enable() if enabled else gc.disable()
    with pytest.raises(KeyError), collector_paused():
        raise KeyError
    assert gc.isenabled() is enabled


def test_pauses_that_overlap_leave_it_running():
    first, second = collector_paused(), collector_paused()
    for step in first.__enter__, second.__enter__:
        step()
    assert not gc.isenabled()
    for pause in first, second:
        pause.__exit__(None, None, None)
    assert gc.isenabled()
