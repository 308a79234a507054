"""The package as a user gets it: outside the checkout, with only its declared dependencies."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.docs.tutorial import follow_tutorial
from tests.support.programs import require

ROOT = Path(__file__).parents[2]

pytestmark = [
    pytest.mark.timeout(600),
    pytest.mark.xdist_group("install"),
    pytest.mark.needs("git", "uv"),
]


def outside():
    return {k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "PYTHONPATH")}


def run(*command, cwd):
    done = subprocess.run(
        command, cwd=cwd, env=outside(), stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree as it is now, less what git ignores."""
    git, copy = require("git"), tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "src", copy / "src")
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, copy)
    run(git, "init", cwd=copy)
    run(git, "add", ".", cwd=copy)
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
    run(git, *identity, "commit", "--no-gpg-sign", "-m", "Snapshot", cwd=copy)
    return copy


def install(source, folder):
    uv = require("uv")
    run(uv, "venv", "--python", sys.executable, ".venv", cwd=folder)
    run(uv, "pip", "install", source, cwd=folder)
    return folder / ".venv/bin/retinue"


def test_a_wheel_holds_every_source_file_and_runs_demo_and_init(repository, tmp_path, monkeypatch):
    run(require("uv"), "build", "--wheel", "--out-dir", tmp_path, cwd=repository)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        tracked = run("git", "ls-files", cwd=repository / "src").splitlines()
        assert "retinue/py.typed" in tracked
        assert set(tracked) <= set(archive.namelist())
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    program = install(wheel, tmp_path)
    assert "The turn survived" in run(program, "demo", cwd=tmp_path)
    run(program, "init", cwd=tmp_path)
    answer = run(program, "run", "offline.py:team", "Where is order 1001?", cwd=tmp_path)
    assert answer == "Order 1001 was shipped.\n"


def test_from_a_git_url_it_runs_a_team_file_and_the_tutorial(repository, tmp_path, provider):
    program = install(f"git+{repository.as_uri()}", tmp_path)
    (tmp_path / "team.yaml").write_text("model: anthropic:claude-haiku-4-5\nexperts: {a: {}}")
    provider.script("Installed.")
    assert run(program, "run", "team.yaml", "Hi", cwd=tmp_path) == "Installed.\n"
    follow_tutorial(tmp_path, outside() | {"PATH": str(program.parent)})
