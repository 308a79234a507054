"""A program that was written against a release keeps working in every later one."""

import pytest

from tests.promises import surface

PINNED = {file.name: file.read_text() for file in surface.PINNED.iterdir()}


@pytest.fixture(scope="module")
def today():
    return surface.today()


@pytest.mark.parametrize("name", sorted(PINNED))
def test_nothing_that_was_pinned_is_broken(today, name):
    assert surface.breaks(name, PINNED[name], today[name]) == []


def test_all_that_is_public_is_pinned(today):
    stale = [name for name in today if not surface.is_same(name, PINNED[name], today[name])]
    assert stale == [], "Run `python -m tests.promises.surface`, and commit what it changes."


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("retinue.pyi", "def approve(", "def allow("),
        ("retinue.pyi", "request_id=None", "request_id"),
        ("retinue.pyi", "drain_timeout=30", "drain_timeout=5"),
        ("retinue.pyi", "async def interrupt(", "def interrupt("),
        ("retinue.pyi", "'session_closed'", "'closed'"),
        ("retinue.pyi", ", LookupError", ""),
        ("commands.txt", "retinue run --json\n", ""),
    ],
)
def test_a_break_is_found(today, name, old, new):
    assert surface.breaks(name, PINNED[name], today[name].replace(old, new))
