"""Outcomes in a session's first commit, in deployments, with workers and in webhooks."""

import pytest

from tests.outcomes.support import grade
from tests.server.flows import TOOLSET, eventually, exchange, history, new_agent, new_session
from tests.server.test_deployments import deploy
from tests.server.test_managed_webhooks import received, receiver, register  # noqa: F401
from tests.server.test_outcomes import outcome, standing
from tests.server.test_self_hosted import SELF_HOSTED, result
from tests.support.provider import Call
from tests.support.server import MODEL, ServerProcess

pytestmark = pytest.mark.sqlite
SATISFIED = [("satisfied", 0, True)]


def test_a_deployment_works_to_an_outcome_with_async_tools(server, client, receiver, register):  # noqa: F811
    register()
    server.provider.script("Moon, June.", grade("satisfied"))
    made = deploy(client, initial_events=[outcome()], async_tools={"type": "enabled"})
    session = client.beta.sessions.retrieve(client.beta.deployments.run(made.id).session_id)
    heard = received(client, receiver, "session.outcome_evaluation_ended", "session.status_idled")
    assert (session.async_tools.type, standing(client, session)) == ("enabled", SATISFIED)
    assert not [each for each in heard if "thread" in each.type]


def test_a_worker_runs_the_graders_tools(server, client):
    read = Call("read", {"file_path": "poem"})
    server.provider.script("Saved.", read, lambda asked: grade("satisfied", asked.results[0]))
    place = client.beta.environments.create(name="Ours", config=SELF_HOSTED).id
    session = new_session(client, new_agent(client, tools=[TOOLSET]), environment_id=place)
    events = exchange(client, session, outcome())
    [use] = [event for event in events if event.type == "agent.tool_use"]
    exchange(client, session, result(use.id, "Moon, June."))
    [evaluation] = client.beta.sessions.retrieve(session.id).outcome_evaluations
    assert (evaluation.result, evaluation.explanation) == ("satisfied", "Moon, June.")
    assert not {"write", "edit"} & {*server.provider.requests[-1].tools}


def test_a_rubric_in_the_first_commit_passes_hooks(database, provider, tmp_path):
    provider.script("Moon, June.", grade("satisfied"))
    experts = "tests.server.experts:GUARDED"
    with ServerProcess(database, provider, tmp_path, experts, api_key="k", model=MODEL) as server:
        client = server.client("k")
        session = new_session(client, "guarded", initial_events=[outcome("quiet")])
        assert history(client, session)[0].rubric.content == "QUIET"
        eventually(lambda: standing(client, session) == SATISFIED)
