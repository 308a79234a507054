import pytest

from retinue import DefinitionError, Launcher, Team

pytestmark = pytest.mark.sqlite

ACTIONS = ("continue", "steer", "interrupt", "wait")
NOTHING = ()

# lead -> owner -> worker -> helper; lead -> peer, who may interact with workers; lead -> stranger
RIGHTS = {
    ("lead", "owner"): ACTIONS,
    ("lead", "worker"): ("continue", "steer", "interrupt"),
    ("lead", "helper"): ("continue", "steer", "interrupt"),
    ("lead", "lead"): NOTHING,
    ("owner", "worker"): ACTIONS,
    ("owner", "helper"): NOTHING,
    ("owner", "lead"): NOTHING,
    ("worker", "owner"): NOTHING,
    ("worker", "worker"): NOTHING,  # even though workers may interact with workers
    ("peer", "worker"): ("continue", "steer"),
    ("peer", "helper"): NOTHING,
    ("peer", "lead"): NOTHING,
    ("worker", "peer"): NOTHING,
    ("stranger", "worker"): NOTHING,
}


async def allowed(caller, target):
    """Tries each action, the interrupt last, and returns those that were not refused."""
    run, steer = {"invocationId": target.id}, {"instruction": "x", "delivery": "after_current"}
    outcomes = {
        "continue": await caller.call("continue_expert", contextId=target.thread, task="x"),
        "steer": await caller.call("steer_expert", **run, **steer),
        "interrupt": await caller.call("interrupt_expert", **run),
        "wait": await caller.call("wait_experts", invocationIds=[target.id]),
    }
    assert {outcome.get("error") for outcome in outcomes.values()} <= {None, "not_authorized"}
    return tuple(action for action, outcome in outcomes.items() if "error" not in outcome)


@pytest.mark.parametrize(("caller", "target"), RIGHTS)
async def test_who_may_do_what_to_whom(stage, caller, target):
    team = stage.team(
        *("owner", "worker", "helper", "peer", "stranger"),
        spawn={"owner": ["worker"], "worker": ["helper"]},
        interact={"peer": ["worker"], "worker": ["worker"]},
        max_concurrency=9,
    )
    runs = {"lead": await stage.begin(team)}
    for id in "owner", "peer", "stranger":
        runs[id] = await runs["lead"].spawn(id)
    runs["worker"] = await runs["owner"].spawn("worker")
    runs["helper"] = await runs["worker"].spawn("helper")
    assert await allowed(runs[caller], runs[target]) == RIGHTS[caller, target]


async def test_a_member_spawns_only_by_the_map_which_is_empty_by_default(stage):
    lead = await stage.begin(stage.team(spawn={"a": ["b"]}))
    a, b = await lead.spawn("a"), await lead.spawn("b")
    await a.spawn("b")
    for caller, expert, way_out in (a, "a", "may spawn: b"), (b, "a", "yourself"):
        refusal = await caller.call("spawn_expert", expertId=expert, task="x")
        assert refusal["error"] == "not_authorized"
        assert way_out in refusal["message"]


async def test_a_holder_spawns_only_its_own_launchers_experts(stage):
    boss = stage.expert("boss", *Launcher([stage.expert("aide")]).tools)
    lead = await stage.begin(stage.expert("lead", *Launcher([boss]).tools))
    assert (await lead.refused("spawn_expert", expertId="aide", task="x"))[
        "error"
    ] == "unknown_expert"
    boss = await lead.spawn("boss")
    assert "error" in await boss.call("spawn_expert", expertId="boss", task="x")
    assert await allowed(boss, await boss.spawn("aide")) == ACTIONS


async def test_whoever_continues_a_thread_waits_for_its_own_run_alone(stage):
    lead = await stage.begin(stage.team(interact={"b": ["a"]}))
    earlier, b = await lead.spawn("a"), await lead.spawn("b")
    own = await b.follow_up(earlier)
    await earlier.reply("For the lead")
    refusal = await b.call("wait_experts", invocationIds=[own.id, earlier.id])
    assert refusal["error"] == "not_authorized"
    assert own.id in refusal["message"]
    assert (await b.interrupt(own))["error"] == "not_authorized"  # It is not the owner.
    await b.wait(own)
    await own.reply("For b")
    assert (await b.result())["completed"][0]["output"] == "For b"


async def test_a_thread_keeps_its_owner_for_the_life_of_the_session(stage):
    lead = await stage.begin(stage.team(spawn={"a": ["b"]}))
    owner = await lead.spawn("a")
    owned = await owner.spawn("b")
    await stage.turn.interrupt()
    await stage.restart()

    lead = await stage.prompt()
    again, namesake = await lead.follow_up(owned), await lead.spawn("a")
    assert (await again.node()).owner_thread_id == owner.thread
    assert await allowed(namesake, again) == NOTHING
    assert await allowed(await lead.follow_up(owner), again) == ("continue", "steer", "interrupt")


async def test_an_owner_cannot_interrupt_the_run_that_it_works_for(stage):
    lead = await stage.begin(stage.team(spawn={"a": ["b"]}, interact={"b": ["a"]}))
    owner = await lead.spawn("a")
    owned = await owner.spawn("b")
    await lead.interrupt(owner)
    owned = await lead.follow_up(owned)
    owner = await owned.follow_up(owner)
    assert (await owner.interrupt(owned))["error"] == "not_authorized"


async def test_a_nested_teams_coordinator_commands_its_own_branch_alone(stage):
    crew = Team("crew", stage.expert("chief"), [stage.expert("p")], spawn={"p": ["p"]})
    lead = await stage.begin(stage.team("a", crew, max_concurrency=9))
    chief, rival = await lead.spawn("crew"), await lead.spawn("crew")
    deep = await (await chief.spawn("p")).spawn("p")
    assert "error" in await lead.call("spawn_expert", expertId="p", task="x")
    assert await allowed(rival, deep) == NOTHING
    assert await allowed(chief, deep) == ("continue", "steer", "interrupt")


async def test_interact_covers_every_thread_of_the_expert_that_it_names(stage):
    members = [stage.expert(id) for id in "pq"]
    crew = Team("crew", stage.expert("chief"), members, interact={"p": ["q"]})
    lead = await stage.begin(stage.team(crew, max_concurrency=9))
    chief, rival = await lead.spawn("crew"), await lead.spawn("crew")
    p = await chief.spawn("p")
    assert await allowed(p, await chief.spawn("q")) == ("continue", "steer")
    assert await allowed(p, await rival.spawn("q")) == ("continue", "steer")


@pytest.mark.parametrize(
    ("members", "options", "complaint"),
    [
        (["a", "a"], {}, "two experts have the id 'a'"),
        (["lead"], {}, "cannot be a member too"),
        (["a"], {"spawn": {"a": ["c"]}}, "spawn names 'c'"),
        (["a"], {"interact": {"a": ["lead"]}}, "interact names 'lead'"),
        (["a"], {"spawn": {"a": "a"}}, "a list of ids"),
        (["a"], {"spawn": {"a": None}}, "a list of ids"),
        (["a"], {"max_concurrency": 0}, "max_concurrency must be at least 1"),
        (["a"], {"max_depth": 1.5}, "max_depth must be at least 1"),
    ],
)
async def test_a_mistake_in_a_team_is_named(stage, members, options, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        stage.team(*members, **options)
