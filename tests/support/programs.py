"""Outside programs that some tests need.

A test's PATH holds Python's environment, the basic Unix commands, and the programs that the test
has declared. So one that forgets to declare a program fails on every machine, and not only on a
machine that lacks it.

PYTEST_DONT_REWRITE: conftest.py imports this before it names it as a plugin.
"""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BASIC = """
    awk basename bash cat chmod cmp cp cut date dd diff dirname du echo env expr false find getconf
    grep gzip head id kill ln ls mkdir mkfifo mktemp mv printenv printf pwd readlink realpath rm
    rmdir sed seq setsid sh sleep sort stat tail tar tee test timeout touch tr true truncate uname
    uniq wc xargs yes
"""

# Arguments with which a program that works here exits with 0. Others need only be installed.
TRIALS = {
    "bwrap": "--unshare-all --ro-bind / / --proc /proc --dev /dev true",
    **dict.fromkeys(["firefox-esr", "geckodriver"], "--version"),
    **dict.fromkeys(["chromium", "git", "initdb", "llama-server", "node", "opencode"], "--version"),
}

_MACHINES_PATH = os.environ.get("PATH", os.defpath)
_declared = None  # A folder of links, so that a server which outlives a test sees them change.


def machines_path():
    return _MACHINES_PATH


def in_ci():
    return os.environ.get("CI", "").lower() in ("true", "1")


def unavailable(why):
    """Skips the test or, in CI, fails it."""
    stop = pytest.fail if in_ci() else pytest.skip
    stop(f"{why}; .ci/run shows how to install it")


def require(program, folder=None):
    """The program's path. It is on PATH until the test ends. `folder` is searched first."""
    path = shutil.which(program, path=folder or "") or shutil.which(program, path=_MACHINES_PATH)
    if path is None:
        unavailable(f"{program} is not on PATH")
    if program in TRIALS and (fault := _try(path, TRIALS[program])):
        unavailable(f"{program} cannot start ({fault})")
    if _declared and not (_declared / program).exists():
        (_declared / program).symlink_to(Path(path).absolute())
    return path


@functools.cache
def _try(path, arguments):
    """Why the program does not run, if it does not."""
    try:
        done = subprocess.run(
            [path, *arguments.split()],
            env=os.environ | {"PATH": _MACHINES_PATH},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    except OSError as error:
        return error.strerror
    return (done.stderr.strip() or f"exit status {done.returncode}") if done.returncode else None


def require_in_sandbox(*programs):
    """A sandbox sees only the system's folders."""
    for program in programs:
        if shutil.which(program, path="/usr/local/bin:/usr/bin") is None:
            unavailable(f"{program} is in neither /usr/local/bin nor /usr/bin")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*programs): the outside programs that the test runs")


@pytest.fixture(scope="session", autouse=True)
def _restricted_path(tmp_path_factory):
    global _declared
    _declared, basic = tmp_path_factory.mktemp("declared"), tmp_path_factory.mktemp("basic")
    for name in BASIC.split():
        if path := shutil.which(name, path=_MACHINES_PATH):
            (basic / name).symlink_to(Path(path).absolute())
    folders = Path(sys.executable).parent, _declared, basic
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.pathsep.join(map(str, folders)))
        yield


@pytest.fixture(autouse=True)
def _needed_programs(request):
    for mark in request.node.iter_markers("needs"):
        for program in mark.args:
            require(program)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown():
    try:
        return (yield)
    finally:
        for link in _links():
            link.unlink()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        names = ", ".join(link.name for link in _links()) or "none"
        advice = f'Declared: {names}. Any other is off PATH: see @pytest.mark.needs("name").'
        report.sections.append(("Outside programs", advice))
    return report


def _links():
    return sorted(_declared.iterdir()) if _declared else []
