"""Which tests are `long`. `pytest` leaves those out, and `pytest -m long` runs them. CI runs both.

They are the ones that need a heavy outside program or run whole programs, the simulation, and the
second form of tests whose first form stays: an edge on PostgreSQL, and a sandbox's in a container.
"""

EDGES = ("ag_ui", "agent_protocols", "ai_sdk", "asgi", "cli", "console", "server")

PLACES = (
    "acp/test_opencode.py",
    "agent_protocols/test_acp.py",
    "cluster/test_chaos.py",
    "cluster/test_failover.py",
    "cluster/test_pooler.py",
    "examples/",
    "install/",
    "runtimes/test_real_model.py",
    "server/test_fuzzing.py",
    "simulation/",
)

FIXTURES = {"real_model", "podman", "browser"}


def is_long(item):
    file = item.nodeid.partition("::")[0].removeprefix("tests/")
    given = item.callspec.params if hasattr(item, "callspec") else {}
    on_postgres = given.get("database_engine") == "postgres"
    return (
        file.startswith(PLACES)
        or not FIXTURES.isdisjoint(item.fixturenames)
        or given.get("isolated") == "container"
        or (on_postgres and file.partition("/")[0] in EDGES)
    )
