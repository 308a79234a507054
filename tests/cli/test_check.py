import pytest

from tests.cli.support import retinue
from tests.support.programs import require


def test_a_ready_team_is_described_and_nothing_is_stored_or_sent(model, folder):
    result = retinue("check", "team.yaml")
    assert result.exit_code == 0
    assert "lead  openai-chat:gpt-5.4\n  spawns: scout\n" in result.stdout
    assert "tools: book (approval)" in result.stdout
    assert (model.requests, list(folder.glob("*.db*"))) == ([], [])


def test_a_missing_key_is_named(monkeypatch):
    for name in "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL":
        monkeypatch.delenv(name, raising=False)
    result = retinue("check", "solo.yaml", "--model", "anthropic:claude-haiku-4-5")
    assert result.exit_code == 1
    assert "set the ANTHROPIC_API_KEY environment variable" in result.stdout


def test_a_function_that_cannot_be_a_tool_is_a_mistake(model, folder):
    (folder / "odd.py").write_text("def add(*numbers: int): ...")
    (folder / "odd.yaml").write_text("experts: {a: {tools: ['odd:add']}}")
    result = retinue("check", "odd.yaml")
    assert result.exit_code == 2
    assert "Tool add has a signature that cannot be described" in result.stderr


def test_it_says_whether_the_sandbox_can_start(model, folder, monkeypatch):
    require("bwrap")
    (folder / "shell.yaml").write_text("experts: {a: {tools: [bash]}}")
    assert "✓ The sandbox can start." in retinue("check", "shell.yaml").stdout
    monkeypatch.setenv("PATH", str(folder))
    result = retinue("check", "shell.yaml")
    assert (result.exit_code, "bubblewrap is not installed" in result.stdout) == (1, True)
    assert retinue("check", "solo.yaml").exit_code == 0


def test_all_that_is_missing_is_listed_at_once(provider, folder):
    (folder / "t.yaml").write_text("""
        coordinator: a
        model: openai-chat:unpriced
        budget: {usd: 1}
        experts:
          a: {tools: [{mcp: docs, command: ./no-server, token_env: NO_TOKEN}]}
          b: {runtime: {acp: no-harness acp, pass_env: [NO_KEY]}}
    """)
    result = retinue("check", "t.yaml")
    missing = "".join(line for line in result.stdout.splitlines() if line.startswith("✗"))
    assert result.exit_code == 1
    for name in "no known price", "no-server", "NO_TOKEN", "no-harness", "NO_KEY":
        assert name in missing


def test_a_harness_needs_its_program_and_the_sandbox_but_no_model(folder, monkeypatch):
    (program := folder / "harness").touch(0o755)
    monkeypatch.setenv("PATH", str(folder))
    (folder / "in.yaml").write_text("experts: {a: {runtime: {acp: harness acp}}}")
    (folder / "out.yaml").write_text("experts: {a: {runtime: {acp: harness, sandboxed: false}}}")
    result = retinue("check", "in.yaml")
    assert "a  acp:harness" in result.stdout and "✓ The program harness is" in result.stdout
    assert (result.exit_code, "bubblewrap is not installed" in result.stdout) == (1, True)
    assert retinue("check", "out.yaml").exit_code == 0
    program.unlink()
    assert retinue("check", "out.yaml").exit_code == 1


@pytest.mark.parametrize(
    ("text", "code", "advice"),
    [
        ("experts: {a: {tools: [shop: book]}}", 2, "Did you mean `shop:book`, with no space?"),
        ("experts: {a: {tools: [bash: {approval: true}]}}", 2, "Did you mean `use: bash`?"),
        ("experts:\n a:\n  output_schema: {type: str}", 2, "t.yaml:3: `output_schema` is not"),
        ("experts: {a: {tools: [{external: x, parameters: {required: y}}]}}", 2, ":1: `param"),
        ("experts:\n a:\n  tools:\n  - read\n  - use: read", 2, "t.yaml:5: a already has"),
        ("experts: {a: {system: Be brief.}}", 2, "Choose from: description, instructions"),
        ("{experts: {a: }, environment: local}", 2, "`{local: PATH}`"),
        ("experts: {a: {tools: ['script:main']}}", 2, "script.py:1. SystemExit"),
        ("experts: {a: {model_settings: {max_token: 5}}}", 1, "Did you mean `max_tokens`?"),
        ("experts: {a: {model_settings: {seed: 5, xai_presence_penalty: 1}}}", 0, "are valid"),
    ],
)
def test_a_common_slip_is_told_its_cure(model, folder, text, code, advice):
    (folder / "script.py").write_text("raise SystemExit")
    (folder / "t.yaml").write_text(text)
    result = retinue("check", "t.yaml")
    assert (result.exit_code, advice in result.output) == (code, True), result.output


def test_a_url_that_is_not_postgresql_is_a_mistake(model):
    result = retinue("check", "solo.yaml", "--db", "sqlite:///retinue.db")
    assert (result.exit_code, "the path of a file" in result.stderr) == (2, True)
