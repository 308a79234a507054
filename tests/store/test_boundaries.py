"""Rules about the source itself: where SQL stands, what deleting covers, and who owns tasks."""

import ast
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import retinue
from retinue.store.deletion import BLANKED, ROWS
from retinue.store.migrations import MIGRATIONS

SOURCE = Path(retinue.__file__).parent
SQL = re.compile(r"\b(SELECT|INSERT INTO|DELETE FROM|UPDATE \S+ SET|CREATE (TABLE|INDEX)|PRAGMA)\b")

WITHOUT_SESSION_CONTENT = {
    "api_keys",
    "sign_ins",
    "memory_versions",  # A memory store outlives the sessions that write to it.
    "deletions",
    "model_ledgers",
}

TASK_OWNERS = {
    "store/snapshots/disk.py": "`to_the_end` awaits it, even when cancelled",
    "engine/tasks.py": "logs a failure, and the reconciler makes up for it",
    "dispatch/supervision.py": "starts it again",
    "dispatch/cluster/worker.py": "logs a failure, and the job comes again",
    "workspace/supervised.py": "logs a failure, ends the sandbox, and is awaited as that closes",
    "service/watching.py": "awaits them",
    "protocols/mcp/tool_call.py": "cancels it as the call ends, and it only sends heartbeats",
    "catalog/oauth.py": "awaits it",
    "runtimes/model/runtime.py": "awaits it",
    "runtimes/acp/process.py": "awaits it",
    "runtimes/acp/prompt_turn.py": "awaits it",
    "runtimes/acp/tool_server.py": "awaits them as it closes",
    "tools/mcp/connection.py": "hands a failure to the calls that wait",
    "tools/mcp/attachment.py": "connects again",
    "protocols/console/stream.py": "awaits it",
    "server/serving.py": "cancels it as the server stops",
}


@pytest.fixture(scope="module")
def nodes():
    return [
        (path.relative_to(SOURCE).as_posix(), node)
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
    ]


def test_sql_stands_only_in_the_store_and_the_catalog(nodes):
    texts = ((file, node.value) for file, node in nodes if isinstance(node, ast.Constant))
    files = {file for file, text in texts if isinstance(text, str) and SQL.search(text)}
    assert "store/sessions.py" in files
    assert [file for file in files if not file.startswith(("store/", "catalog/"))] == []


def test_deleting_accounts_for_every_table():
    """A new table goes into `ROWS` if it holds anything of a session's, or else in the set here."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(";".join(MIGRATIONS))
        tables = [
            name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        ]
    assert sorted(tables) == sorted([*ROWS, *BLANKED, *WITHOUT_SESSION_CONTENT])


def test_every_task_outside_a_group_has_an_owner(nodes):
    """Use a `TaskGroup`, `Tasks` or `supervise`, or say here what sees the task fail.

    A command's tasks, which only draw on its terminal, end with the command.
    """
    start = re.compile(r"(asyncio|.*loop(\(\))?)\.(create_task|ensure_future)")
    calls = ((file, node.func) for file, node in nodes if isinstance(node, ast.Call))
    files = {file for file, function in calls if start.fullmatch(ast.unparse(function))}
    assert "engine/tasks.py" in files
    assert {file for file in files if not file.startswith("cli/")} <= TASK_OWNERS.keys()
