"""Which tests are `long`. `pytest` leaves those out, and `pytest -m long` runs them. CI runs both.

They are the ones that wait for a heavy outside program, and the second form of tests whose first
form stays: an edge on PostgreSQL, and a sandbox's test in a container.
"""

EDGES = ("ag_ui", "agent_protocols", "ai_sdk", "asgi", "cli", "console", "server")

FILES = (
    "acp/test_opencode.py",
    "cluster/test_chaos.py",
    "console/test_every_page.py",
    "examples/test_chat.py",
    "install/test_install.py",
    "server/test_fuzzing.py",
)


def is_long(item):
    file = item.nodeid.partition("::")[0].removeprefix("tests/")
    given = item.callspec.params if hasattr(item, "callspec") else {}
    on_postgres = given.get("database_engine") == "postgres"
    return (
        file in FILES
        or not {"real_model", "podman"}.isdisjoint(item.fixturenames)
        or given.get("isolated") == "container"
        or (on_postgres and file.partition("/")[0] in EDGES)
    )
