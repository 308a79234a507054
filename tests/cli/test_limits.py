import pytest

from tests.cli.support import retinue
from tests.support.provider import Call


def test_the_variable_changes_a_limit(model, folder, monkeypatch):
    monkeypatch.setenv("RETINUE_LIMITS", '{"model_calls_per_run": 1}')
    (folder / "note.txt").write_text("17 degrees")
    model.script(Call("read_file", {"path": "note.txt"}), "It is mild.")
    result = retinue("run", "solo.yaml", "What does it say?")
    assert result.exit_code == 1
    assert "Limits.model_calls_per_run" in result.stderr


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ("model_calls_per_run=1", "must be JSON"),
        ('{"model_calls": 1}', "model_calls"),
        ('{"nesting": "deep"}', "nesting"),
        ('{"nesting": 0}', "Limits.nesting"),
    ],
)
def test_a_mistake_in_the_variable_is_named(model, monkeypatch, given, named):
    monkeypatch.setenv("RETINUE_LIMITS", given)
    result = retinue("run", "solo.yaml", "Hi")
    assert result.exit_code == 2
    assert "RETINUE_LIMITS" in result.stderr
    assert named in result.stderr
