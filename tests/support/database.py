"""The database that a test runs on."""

import pytest


@pytest.fixture
def database(tmp_path):
    """What to pass to `App`, or to `--db`."""
    return str(tmp_path / "retinue.db")
