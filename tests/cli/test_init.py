import os
import subprocess

from tests.cli.support import retinue


def test_the_project_runs_with_no_key_as_it_says(folder):
    result = retinue("init", "my desk")
    commands = [line.strip() for line in result.stdout.splitlines() if line.startswith("  ")]
    assert commands[0] == "cd 'my desk'"
    assert "\n".join(commands[1:]) in (folder / "my desk/README.md").read_text()
    keyless = {name: value for name, value in os.environ.items() if "API_KEY" not in name}
    done = subprocess.run(
        " && ".join(commands), shell=True, env=keyless, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for said in "Order 1001 was shipped.", "3 of 3 passed", " 2 passed":
        assert said in done.stdout


def test_a_model_that_does_nothing_fails_its_eval(model):
    retinue("init")
    model.script(lambda request: "I cannot help.")
    result = retinue("eval", "team.py:team", "cases.yaml")
    assert (result.exit_code, "0 of 3 passed" in result.stdout) == (1, True)


def test_it_changes_no_file_that_is_there(folder):
    for name in "README.md", "tools.py":
        (folder / name).write_text("Mine")
    before = set(folder.iterdir())
    refused = retinue("init")
    assert (refused.exit_code, "tools.py" in refused.stderr) == (2, True)
    assert set(folder.iterdir()) == before
    (folder / "tools.py").unlink()
    assert "Kept your README.md" in retinue("init").stdout
    assert (folder / "README.md").read_text() == "Mine"
    assert (folder / ".gitignore").exists()
