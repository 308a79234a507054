"""Deployments and their runs."""

import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import anthropic
import pytest
from msgspec.structs import replace

from retinue.app.edge import wiring_of
from retinue.catalog import schedules
from retinue.service.deployments import DeploymentService
from retinue.service.tenancy import Tenancy
from tests.server.flows import eventually, history, message, new_agent, said
from tests.server.tour import SKILL
from tests.support.provider import Stream
from tests.support.server import ServerProcess

YEARLY = {"type": "cron", "expression": "30 9 1 7 *", "timezone": "Europe/Oslo"}


def deploy(client, agent=None, **fields):
    usual = {"name": "Nightly", "environment_id": "default", "initial_events": [message("Report")]}
    return client.beta.deployments.create(agent=agent or new_agent(client).id, **usual | fields)


def make_due(server, *ids):
    """As if their last instant had passed while no server ran."""

    async def act(app):
        wiring, long_ago = wiring_of(app), time.time() - 400 * 86_400
        for tenant, each in await schedules.due(wiring.store.db, schedules.StoredDeployment, 1e11):
            if each.id in ids:
                records = DeploymentService(Tenancy(wiring, tenant)).records
                await records.change(each.id, lambda old: replace(old, expires_at=long_ago))

    server.with_app(act)


def runs_of(client, deployment, **filters):
    return list(client.beta.deployment_runs.list(deployment_id=deployment.id, **filters))


def test_a_run_starts_a_session_of_the_pinned_version(server, client, http):
    server.provider.script(lambda request: request.instructions.split()[0])
    agent, deployments = new_agent(client, system="First"), client.beta.deployments
    brief = {"type": "system.message", "content": [{"type": "text", "text": "Be brief."}]}
    made = deploy(client, agent.id, schedule=YEARLY, initial_events=[message("Report"), brief])
    client.beta.agents.update(agent.id, system="Second")
    local = [at.astimezone(ZoneInfo("Europe/Oslo")) for at in made.schedule.upcoming_runs_at]
    assert [f"{at:%m-%d %H:%M}" for at in local] == ["07-01 09:30"] * 5
    make_due(server, made.id)
    [run] = eventually(lambda: runs_of(client, made))
    assert run.trigger_context.scheduled_at == local[0].replace(year=local[0].year - 1)
    [session] = client.beta.sessions.list(deployment_id=made.id)
    assert (session.id, session.deployment_id, run.error) == (run.session_id, made.id, None)
    assert eventually(lambda: said(history(client, session))) == ["First"]
    assert deployments.retrieve(made.id).schedule.last_run_at <= datetime.now(UTC)

    assert deployments.update(made.id, agent=agent.id, schedule=None).agent.version == 2
    assert deployments.pause(made.id).paused_reason.type == "manual"
    by_hand = deployments.run(made.id)
    branch = http.post(f"/v1/retinue/sessions/{by_hand.session_id}/branch").json()["id"]
    assert client.beta.sessions.retrieve(branch).deployment_id is None
    session = client.beta.sessions.retrieve(by_hand.session_id)
    assert eventually(lambda: said(history(client, session))) == ["Second"]
    assert runs_of(client, made, trigger_type="manual") == [by_hand]
    assert [each.id for each in client.beta.deployment_runs.list(limit=1)] == [by_hand.id, run.id]


def test_a_run_that_lacks_something_says_what_and_pauses_the_schedule(server, client):
    beta = client.beta
    agent, place = new_agent(client).id, beta.environments.create(name="E").id
    vault, file = beta.vaults.create(display_name="V").id, beta.files.upload(file=("a", b"A")).id
    store, skill = beta.memory_stores.create(name="n").id, beta.skills.create(files=SKILL).id
    skilled = new_agent(client, skills=[{"type": "custom", "skill_id": skill}]).id
    needs = {
        "agent_archived_error": {"agent": agent},
        "environment_not_found_error": {"environment_id": place},
        "vault_archived_error": {"vault_ids": [vault]},
        "file_not_found_error": {"resources": [{"type": "file", "file_id": file}]},
        "memory_store_archived_error": {
            "resources": [{"type": "memory_store", "memory_store_id": store}]
        },
        "skill_not_found_error": {"agent": skilled},
    }
    made = {error: deploy(client, schedule=YEARLY, **need) for error, need in needs.items()}
    beta.agents.archive(agent)
    beta.environments.delete(place)
    beta.vaults.archive(vault)
    beta.files.delete(file)
    beta.memory_stores.archive(store)
    beta.skills.delete(skill)
    assert {error: beta.deployments.run(x.id).error.type for error, x in made.items()} == {
        error: error for error in made
    }
    assert list(beta.deployments.list(status="paused")) == []
    first = made["agent_archived_error"]
    make_due(server, first.id)
    [paused] = eventually(lambda: list(beta.deployments.list(status="paused", limit=1)))
    assert (paused.id, paused.paused_reason.error.type) == (first.id, "agent_archived_error")
    assert len(runs_of(client, first, has_error=True)) == 2 and list(beta.sessions.list()) == []
    assert beta.deployments.unpause(first.id).paused_reason is None


def test_of_two_servers_one_starts_each_run(database, provider, tmp_path):
    def serving():
        return ServerProcess(database, provider, tmp_path, "--no-drive", api_key="key")

    with serving() as one, serving() as other, other.client("key") as client:
        agent = new_agent(client).id
        made = [deploy(client, agent, schedule=YEARLY).id for _ in range(20)]
        make_due(one, *made)
        eventually(lambda: len(client.beta.deployment_runs.list(limit=99).data) >= 20)
        assert sorted(each.deployment_id for each in client.beta.sessions.list()) == sorted(made)
    assert "Traceback" not in one.log.read_text() + other.log.read_text()


def test_a_repositorys_token_is_never_shown_and_goes_when_it_is_replaced(server, client, closed):
    def secrets():
        sql = "SELECT count(*) FROM secrets JOIN records USING (id) WHERE parent = ?"
        return server.with_app(lambda app: wiring_of(app).store.db.read(sql, made.id))[0][0]

    repository = {"type": "github_repository", "url": f"{closed}r", "authorization_token": "hush"}
    made, deployments = deploy(client, resources=[repository]), client.beta.deployments
    renamed = deployments.update(made.id, name="Renamed", metadata={"a": "b"})
    assert "hush" not in made.to_json() and "*" not in renamed.to_json() and secrets() == 1
    server.provider.script(lambda request: "Done.")
    session = client.beta.sessions.retrieve(deployments.run(made.id).session_id)
    client.beta.sessions.resources.update(  # Only one that has a token can get another.
        session.resources[0].id, session_id=session.id, authorization_token="new"
    )
    eventually(lambda: client.beta.sessions.retrieve(session.id).status == "idle")
    deployments.update(made.id, resources=[repository])
    assert secrets() == 1
    archived = deployments.archive(made.id)
    assert (archived.status, secrets(), list(deployments.list())) == ("active", 0, [])
    for attempt in deployments.run, deployments.pause, deployments.unpause, deployments.update:
        with pytest.raises(anthropic.ConflictError, match="archived"):
            attempt(made.id)


@pytest.mark.sqlite
def test_what_could_never_run_is_refused_at_once(client):
    for fields, why in (
        ({"schedule": YEARLY | {"expression": "* * * * * *"}}, "expression"),
        ({"schedule": YEARLY | {"expression": "0 0 31 2 *"}}, "not a cron line"),
        ({"schedule": YEARLY | {"timezone": "Oslo"}}, "not a time zone"),
        ({"initial_events": []}, "initial_events"),
        ({"initial_events": [{"type": "user.interrupt"}]}, "user.message"),
        ({"vault_ids": ["vlt_none"]}, "no vault"),
    ):
        with pytest.raises((anthropic.BadRequestError, anthropic.NotFoundError), match=why):
            deploy(client, **fields)
    assert list(client.beta.deployments.list()) == []


@pytest.mark.sqlite
def test_its_sessions_can_begin_with_an_outcome_and_have_async_tools(server, client):
    server.provider.script(Stream("Slow", end="stall"))
    rubric = {"type": "text", "content": "It rhymes."}
    outcome = {"type": "user.define_outcome", "description": "A poem", "rubric": rubric}
    made = deploy(client, initial_events=[outcome], async_tools={"type": "enabled"})
    session = client.beta.sessions.retrieve(client.beta.deployments.run(made.id).session_id)
    assert (made.async_tools.type, session.async_tools.type) == ("enabled", "enabled")
    assert history(client, session)[0].description == made.initial_events[0].description == "A poem"
    assert server.provider.stalled.wait(60)
    client.beta.sessions.archive(session.id)
