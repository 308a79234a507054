import gc
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support import real_model as llama
from tests.support.long import is_long
from tests.support.programs import in_ci
from tests.support.provider import MODELS, Provider

pytest_plugins = ["tests.support.database", "tests.support.programs"]

# The tests start hundreds of interpreters, and each would compile every library again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
_STARTUP = str(Path(__file__).parent / "support/startup")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, os.getenv("PYTHONPATH")]))
gc.set_threshold(50_000)

# A shell starts a background job with SIGINT ignored, which every child would inherit.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED_SERVERS = {"running", "console_server"}  # fixtures, each of one folder's tests


@pytest.fixture
def provider(monkeypatch):
    """The loopback provider, with this process and its children pointed at it."""
    with Provider() as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        yield provider


@pytest.fixture(params=MODELS.values(), ids=MODELS)
def provider_model(request, provider):
    """The name of a model on the loopback provider, once for each format."""
    return request.param


@pytest.fixture(scope="session")
def real_model(tmp_path_factory):
    with llama.serve(tmp_path_factory.mktemp("llama") / "server.log") as model:
        yield model


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes all the tests of a shared server or the real model, which starts once."""
    for item in items:
        if is_long(item):
            item.add_marker(pytest.mark.long)
        if not SHARED_SERVERS.isdisjoint(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(item.path.parent.name))
        if "real_model" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("real_model"))
            item.add_marker(pytest.mark.timeout(600))  # The first one may have to download it.


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would go through all that the tests import.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skip_in_ci((yield))


def _no_skip_in_ci(report):
    if report.skipped and in_ci() and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI. {report.longrepr[-1]}"
    return report
