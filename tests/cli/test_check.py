from tests.cli.support import retinue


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
