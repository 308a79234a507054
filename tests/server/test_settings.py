import pytest

from retinue.core.errors import InvalidInput
from retinue.server.settings import Settings


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("RETINUE_PORT", "http", "RETINUE_PORT cannot be used"),
        ("RETINUE_OPEN_STREAMS", "0", "RETINUE_OPEN_STREAMS cannot be used"),
        ("RETINUE_MODEL_ALIASES", "a=b", "as JSON.*model_aliases"),
    ],
)
def test_a_variable_that_cannot_be_used_is_named(monkeypatch, name, value, said):
    monkeypatch.setenv(name, value)
    with pytest.raises(InvalidInput, match=said):
        Settings.load()


def test_an_option_overrides_its_variable_only_if_it_is_given(monkeypatch):
    monkeypatch.setenv("RETINUE_PORT", "9000")
    assert (Settings.load(port=0).port, Settings.load(port=None).port) == (0, 9000)
