"""Node, with packages that `.ci/run` has installed."""

import os
import subprocess
from pathlib import Path

from tests.support.programs import require, unavailable


def packages(name, wanted):
    """The folder of that name, whose `node_modules` has the package `wanted`."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "retinue-tests" / name
    if not (folder / "node_modules" / wanted).is_dir():
        unavailable(f"{wanted} is not in {folder}")
    return folder


def run_module(folder, script, **env):
    command = [require("node"), "--input-type=module", "--eval", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, env=os.environ | env, encoding="utf-8", **pipes)
