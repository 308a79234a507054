"""Requests that schemathesis makes up from the OpenAPI document, valid and not.

RETINUE_FUZZ_EXAMPLES=100 makes it a long run. The server drives nothing, and the one URL that it
may call is the test's own, so no made-up address is ever reached.
"""

import os
import re
from collections import Counter

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.server.flows import message, new_session
from tests.server.tour import SKILL
from tests.support.server import MODEL, ServerProcess

EXAMPLES = int(os.environ.get("RETINUE_FUZZ_EXAMPLES", 3))
SEEDS = {"sqlite": 1, "postgres": 2}


def real_ids(client, http, closed):
    """One of each thing, by the name of its parameter, so that requests get past the look-up."""
    beta = client.beta
    file, skill = beta.files.upload(file=("a.txt", b"A")), beta.skills.create(files=SKILL)
    store, vault = beta.memory_stores.create(name="n"), beta.vaults.create(display_name="V")
    memory = beta.memory_stores.memories.create(store.id, path="/a", content="A")
    auth = {"type": "mcp_oauth", "mcp_server_url": closed, "access_token": "hush"}
    resources = [{"type": "file", "file_id": file.id}]
    session = new_session(client, resources=resources, initial_events=[message("Hi")])
    inputs = [
        {"type": "memory_store", "memory_store_id": store.id},
        {"type": "sessions", "session_ids": [session.id]},
    ]
    place = beta.environments.create(name="E", config={"type": "self_hosted"}).id
    new_session(client, environment_id=place)
    deployment = beta.deployments.create(
        name="D", agent=session.agent.id, environment_id=place, initial_events=[message("Hi")]
    )
    return {
        "deployment_id": deployment.id,
        "deployment_run_id": beta.deployments.run(deployment.id).id,
        "work_id": beta.environments.work.list(place).data[0].id,
        "dream_id": beta.dreams.create(inputs=inputs, model=MODEL).id,
        "agent_id": session.agent.id,
        "credential_id": beta.vaults.credentials.create(vault.id, auth=auth).id,
        "environment_id": place,
        "file_id": file.id,
        "memory_id": memory.id,
        "memory_store_id": store.id,
        "memory_version_id": memory.memory_version_id,
        "resource_id": session.resources[0].id,
        "session_id": session.id,
        "skill_id": skill.id,
        "thread_id": beta.sessions.threads.list(session.id).data[0].id,
        "turn_id": http.get(f"/v1/retinue/sessions/{session.id}/turns").json()["data"][0]["id"],
        "vault_id": vault.id,
        "version": skill.latest_version_id,
    }


def grounded(value, ids):
    """A body whose ids are real, and whose model is the loopback provider's."""
    if isinstance(value, list):
        return [grounded(each, ids) for each in value]
    if not isinstance(value, dict):
        return value
    real = {"model": MODEL, "agent": ids["agent_id"]} | {
        k: ids[k] for k in ids.keys() - {"version"}
    }
    return {
        name: real[name] if name in real and isinstance(each, str) else grounded(each, ids)
        for name, each in value.items()
    }


def destructive_last(operation):
    ending = operation.method == "delete", operation.path.endswith("/archive")
    return ending, -len(operation.path) if any(ending) else 0


@pytest.mark.timeout(120 + 60 * EXAMPLES)
def test_no_made_up_request_makes_the_server_fail(
    database, database_engine, provider, closed, tmp_path
):
    options = {"api_key": "key", "requests_per_minute": 10**6, "allow_addresses": '["127.0.0.1"]'}
    with (
        ServerProcess(database, provider, tmp_path, "--no-drive", **options) as server,
        requests.Session() as connection,
    ):
        connection.trust_env = False
        connection.headers["x-api-key"] = "key"
        http = server.http("key")
        ids, statuses = real_ids(server.client("key"), http, closed), Counter()
        schema = schemathesis.openapi.from_dict(http.get("/openapi.json").json())
        operations = [each.ok() for each in schema.get_all_operations()]

        def check(case):
            case.path_parameters = {k: ids.get(k, "x") for k in re.findall(r"{(\w+)}", case.path)}
            case.body = grounded(case.body, ids)
            for header in ("x-api-key", "authorization"):
                case.headers.pop(header, None)
            request = case.as_transport_kwargs(server.url)
            with connection.request(**request, stream=True, timeout=60) as response:
                statuses[response.status_code] += 1
                assert response.status_code < 500, server.log.read_text()[-3000:]
                assert response.ok or response.json()["type"] == "error"

        for operation in sorted(operations, key=destructive_last):
            cases = st.one_of(
                operation.as_strategy(generation_mode=mode) for mode in GenerationMode
            )
            quick = settings(
                max_examples=EXAMPLES * (4 if operation.body else 1),
                phases=[Phase.generate],
                database=None,
                deadline=None,
                suppress_health_check=list(HealthCheck),
            )
            seed(SEEDS[database_engine])(quick(given(cases)(check)))()
    print(f"Responses by status: {statuses}")
    assert statuses[200] > len(operations) and statuses[400] > len(operations) / 2
    assert "Traceback" not in server.log.read_text()
