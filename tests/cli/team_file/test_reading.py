import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from retinue import DefinitionError, Expert, LimitExceeded, Team
from retinue.cli.setup.loading import load
from retinue.definitions.team_spec import compile_team
from tests.cli.support import retinue

ROOT = Path(__file__).parents[3]

CLEAN = """\
coordinator: lead
experts:
  lead:
    instructions: |
      Split the review.
      Merge the café's findings.
  reader:
    description: 2026-01-05
    tools:
      - use: trip_tools:read_file
        approval: yes
max_concurrency: 2
"""


async def root_of(source, model=None):
    Path("t.yaml").write_bytes(source.encode() if isinstance(source, str) else source)
    return (await load("t.yaml", "retinue.db", model)).root


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        f"---\n{CLEAN.rstrip()}".encode(),
    ],
    ids=["clean", "bom", "utf-16", "crlf", "marker"],
)
async def test_a_file_means_the_same_however_it_was_saved(saved):
    team = await root_of(saved)
    assert (team.id, team.max_concurrency) == ("lead", 2)
    assert team.coordinator.instructions == "Split the review.\nMerge the café's findings.\n"
    [reader] = team.members
    assert (reader.description, reader.tools[0].approval) == ("2026-01-05", True)


async def test_one_expert_needs_no_coordinator_and_no_keys():
    expert = await root_of("experts:\n  solo:\n")
    assert (type(expert), expert.id) == (Expert, "solo")


async def test_a_policy_changes_only_the_keys_that_it_gives():
    expert = await root_of("experts: {a: {tools: [{use: 'trip_tools:book', timeout: 5}]}}")
    assert (expert.tools[0].approval, expert.tools[0].timeout) == (True, 5)


async def test_an_advisor_and_a_grader_are_no_members():
    experts = "lead: {advisor: senior, grader: critic}, senior: {}, critic: {}"
    lead = await root_of(f"coordinator: lead\nexperts: {{{experts}}}")
    assert (type(lead), lead.advisor.id, lead.grader.id) == (Expert, "senior", "critic")
    team = await root_of(f"coordinator: lead\nexperts: {{{experts}, writer: {{advisor: senior}}}}")
    assert [(each.id, each.advisor.id) for each in team.members] == [("writer", "senior")]


@pytest.mark.parametrize(
    ("experts", "why"),
    [
        ("lead: {advisor: senor}, senior: {}", "no expert `senor`.*senior"),
        ("lead: {grader: lead}", "lead -> lead"),
        ("lead: {advisor: desk}, desk: {team: {members: [a]}}, a: {}", "desk has a team"),
        ("lead: {}, writer: {grader: critic}, critic: {}", "Move `grader` to lead"),
    ],
)
async def test_an_advisor_or_a_grader_that_cannot_be_one_is_refused(experts, why):
    with pytest.raises(DefinitionError, match=why):
        await root_of(f"coordinator: lead\nexperts: {{{experts}}}")


async def test_launchers_and_inner_teams_take_their_experts_out_of_the_outer_team():
    team = await root_of("""
        coordinator: lead
        interact: {writer: [desk]}
        experts:
          lead:
          writer: {launcher: {experts: [speller], max_depth: 1}}
          desk: {team: {members: [clerk]}}
          speller:
          clerk:
    """)
    assert [(m.id, type(m)) for m in team.members] == [("writer", Expert), ("desk", Team)]
    seats = compile_team(team).members
    writer = seats["writer"].role
    assert (writer.spawn, writer.interact, writer.max_depth) == ({"speller"}, {"desk"}, 1)
    assert (seats["desk"].role.spawn, seats["speller"].verbs) == ({"clerk"}, ())


async def test_anchors_and_merges_work():
    team = await root_of("""
        coordinator: a
        experts:
          a: &shared {model: "x:y", description: First}
          b: {<<: *shared, description: Second}
    """)
    assert (team.members[0].model, team.members[0].description) == ("x:y", "Second")


async def test_the_model_option_replaces_the_files_default_only():
    Path("t.yaml").write_text("model: x:file\nexperts: {a: {model: 'x:own'}}")
    assert (await load("t.yaml", "retinue.db", None)).model == "x:file"
    loaded = await load("t.yaml", "retinue.db", "x:option")
    assert (loaded.model, loaded.root.model) == ("x:option", "x:own")


async def test_hooks_fallbacks_and_hand_offs_reach_the_definitions():
    team = await root_of("""
        coordinator: desk
        handoff: {desk: [billing], billing: [desk]}
        experts:
          desk: {hooks: [trip_tools:Discreet, trip_tools:picky], fallback: ["x:b", "x:c"]}
          billing:
    """)
    desk = team.coordinator
    assert [type(hook).__name__ for hook in desk.hooks] == ["Discreet", "Picky"]
    assert desk.fallback == ("x:b", "x:c")
    assert team.handoff == {"desk": ["billing"], "billing": ["desk"]}


TOOL = "experts:\n  a:\n    tools:\n      - trip_tools:book\n      - "
PAIR = "coordinator: lead\nexperts:\n  lead:\n  scout:\n"


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        ("experts:\n  a:\n    instructons: x", 3, "in `experts.a`. Did you mean `instructions`?"),
        ("Experts:\n  a:", 1, "Did you mean `experts`?"),
        ("experts:\n  a:\nzzz: 1", 3, "Choose from: "),
        ("model: x", 1, "`experts` is missing"),
        ("- a", 1, "to be a mapping of keys to values, not a list"),
        ("experts: {}", 1, "`experts` is empty"),
        ("experts:\n  a:\n    tools: read", 3, "to be a list, such as [a, b], not 'read'"),
        ("experts:\n  a:\n  a:", 3, 'found duplicate key "a"'),
        ("id:\xa0x\nexperts:\n  a:", 1, "no-break space"),
        ("experts:\n\ta:", 2, "Indent with spaces"),
        ("experts:\n  a:\n    instructions: Do this: now", 3, "quote text"),
        ("experts: !!python/object/apply:os.getcwd []", 1, "could not determine a constructor"),
        ("experts:\n  a:\n  b:", 1, "such as `coordinator: a`"),
        ("experts:\n  lead:\ncoordinator: leed", 3, "Did you mean `lead`?"),
        ("experts:\n  a:\nmax_depth: 2", 3, "a has no members"),
        (f"{PAIR}max_concurrency: 0", 5, "greater than or equal to 1, not 0"),
        (f"{PAIR}spawn:\n  scout: [scuot]", 6, "Did you mean `scout`?"),
        (f"{PAIR}  idle:\nmembers: [scout]", 5, "Nobody can delegate to idle"),
        (f"{PAIR}    launcher: {{experts: [scout]}}\nmembers: [scout]", 5, "(scout -> scout)"),
        (f"{TOOL}trip_tools:bok", 5, "Did you mean `book`?"),
        (f"{TOOL}nowhere:book", 5, "There is no module nowhere"),
        (f"{TOOL}uses: trip_tools:book", 5, "Did you mean `use`?"),
        (f"{TOOL}use: trip_tools:book\n        aproval: true", 6, "Did you mean `approval`?"),
        (f"{TOOL}external: two words", 5, "cannot name a tool"),
        (f"{TOOL}gerp", 5, "Did you mean `grep`?"),
        (f"{TOOL}{{use: bash, timeout: 5}}", 5, "takes `approval`, `persistent`, not `timeout`"),
        (f"{TOOL}mcp: docs", 5, "either a command or a url"),
        (f"{TOOL}{{mcp: d, command: x, pass_env: [NOT_SET]}}", 5, "NOT_SET is not set"),
        (f"{TOOL}{{mcp: d, command: x, token_env: sk-1.2}}", 5, "name of a variable, not its"),
        (f"{PAIR}inputs:\n  - repo: x", 6, "Did you mean `repository`?"),
        (f"{PAIR}inputs:\n  - file: nope.pdf", 6, "nope.pdf"),
        (f"{PAIR}inputs:\n  - {{memory: m, access: rw}}", 6, "'read_only' or 'read_write'"),
        (f"{PAIR}    skills:\n      - nowhere", 6, "nowhere"),
        (f"{PAIR}environment: docker", 5, "`{local: PATH}`, not 'docker'"),
        (f"{PAIR}budget: {{}}", 5, "needs usd or tokens"),
        (f"{PAIR}    hooks:\n      - trip_tools:picky\n      - trip_tools:book", 7, "not a Hook"),
        (f"{PAIR}    hooks: [trip_tools:Picky]", 5, "name an instance instead. TypeError"),
        (f"{PAIR}    hooks: [trip_tools:Discret]", 5, "Did you mean `Discreet`?"),
        (f"{PAIR}    fallback: x:y", 5, "to be a list"),
        (f"{PAIR}    fallback: [x:y, x:y]", 4, "fallback[1] repeats"),
        (f"{PAIR}handoff:\n  lead:\n    - scout\n    - scuot", 8, "Did you mean `scout`?"),
        (f"{PAIR}handoff:\n  lead: [scout]\n  scuot: [lead]", 7, "Did you mean `scout`?"),
        (f"{PAIR}handoff: {{lead: [lead]}}", 5, "hand off to itself"),
        ("experts:\n  a:\nhandoff: {a: [b]}", 3, "a has no members"),
        (f"{PAIR}retention_days: 0", 5, "greater than 0"),
        (f"{PAIR}model_limits:\n  openai:\n    concurrency: 0", 7, "openai.concurrency`"),
        (f"{PAIR}model_limits:\n  openai: {{}}", 6, "needs one of"),
        (f"{PAIR}model_limits:\n  a: {{concurrency: 1}}\n  A: {{concurrency: 2}}", 7, "two limits"),
    ],
)
async def test_a_mistake_names_its_file_and_line(source, line, message):
    with pytest.raises(DefinitionError) as caught:
        await root_of(source)
    assert str(caught.value).startswith(f"t.yaml:{line}: ")
    assert message in str(caught.value)


async def test_every_wrong_key_is_reported_at_once():
    with pytest.raises(DefinitionError, match=r"t.yaml:2: .*`tools`\?\nt.yaml:3: .*`model`\?"):
        await root_of("experts:\n  a: {tool: []}\n  b: {modle: x}")


@pytest.mark.parametrize(
    ("source", "message"), [("# Nothing\n", "is empty"), (CLEAN.encode("cp1252"), "as UTF-8")]
)
async def test_a_file_that_holds_no_yaml_says_so(source, message):
    with pytest.raises(DefinitionError, match=message):
        await root_of(source)


async def test_a_module_that_fails_names_its_own_line():
    Path("broken.py").write_text("\nimport not_installed")
    with pytest.raises(DefinitionError, match=r"broken.py:2. ModuleNotFoundError"):
        await root_of(f"{TOOL}broken:tool")


async def test_a_module_hidden_by_another_of_its_name_is_not_silently_swapped():
    Path("json.py").write_text("def loads(text: str): ...")
    with pytest.raises(DefinitionError, match="Another module is already named json"):
        await root_of(f"{TOOL}json:loads")


def chain(links, width):
    rows = (f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * width)}]" for n in range(links))
    return "k0: &k0 [lol]\n" + "\n".join(rows)


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("a: " + "[" * 100_000, "nesting"),
        ("a: &a [*a]", "nesting"),
        (chain(70, 1), "nesting"),
        (chain(30, 9), "team_file_bytes"),
        ("#" * (2**20 + 1), "team_file_bytes"),
    ],
    ids=["deep", "circular", "deep by aliases", "large by aliases", "large"],
)
async def test_a_file_past_a_limit_is_refused(source, limit):
    with pytest.raises(LimitExceeded, match=f"Limits.{limit}"):
        await root_of(source)


def test_the_published_schema_is_current_and_accepts_the_examples():
    schema = json.loads((ROOT / "docs/team-file.schema.json").read_text())
    assert schema == json.loads(retinue("schema").stdout), "Write it again with `retinue schema`."
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    examples = list((ROOT / "examples").rglob("*.yaml"))
    assert examples
    for example in examples:
        validator.validate(YAML(typ="safe").load(example))
    assert not validator.is_valid({"experts": {"a": {"instructons": ""}}})
