"""Outside programs that some tests need."""

import os
import shutil

import pytest


def in_ci():
    return os.environ.get("CI", "").lower() in ("true", "1")


def require(program):
    """The program's path. Without it the test is skipped or, in CI, fails."""
    path = shutil.which(program)
    if path is None:
        stop = pytest.fail if in_ci() else pytest.skip
        stop(f"{program} is not on PATH; .ci/run shows how to install it")
    return path
