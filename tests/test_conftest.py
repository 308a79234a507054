"""What conftest.py promises of a run, seen in a run of its own."""

import os
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

TESTS = """
import signal, subprocess, sys
import pytest

@pytest.mark.needs("tool")
def test_declared():
    subprocess.run(["tool"], check=True)

def test_undeclared():
    subprocess.run(["tool"], check=True)

@pytest.mark.needs("absent")
def test_absent(): ...

@pytest.mark.needs("bwrap")
def test_broken(): ...

def test_ctrl_c():
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    child = subprocess.run([sys.executable, "-Sc", "import signal; signal.raise_signal(2)"])
    assert child.returncode == -signal.SIGINT
"""


@pytest.mark.parametrize("ci, verdict", [("", "skipped"), ("true", "error")], ids=["home", "ci"])
def test_a_run_in_the_background_on_a_machine_that_lacks_programs(
    ci, verdict, tmp_path, pytestconfig
):
    for name, script in {"tool": "true", "bwrap": "echo No namespaces >&2; exit 1"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "test_it.py").write_text(TESTS)
    env = {"PATH": str(tmp_path), "PYTHONPATH": str(pytestconfig.rootpath), "CI": ci}
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.conftest", "--junitxml", "report.xml"],
        cwd=tmp_path,
        env=os.environ | env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
        stdout=subprocess.PIPE,
        text=True,
    )
    said = {
        case.get("name"): "".join(f"{each.tag}: {each.get('message')}" for each in case)
        for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase")
    }
    assert said["test_declared"] == said["test_ctrl_c"] == ""
    assert said["test_undeclared"].startswith("failure: FileNotFoundError")
    assert "Any other is off PATH" in run.stdout
    assert said["test_absent"].startswith(verdict) and said["test_broken"].startswith(verdict)
    assert "absent is not on PATH" in said["test_absent"]
    assert "bwrap cannot start (No namespaces)" in said["test_broken"]
