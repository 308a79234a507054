import json

from tests.acp.conftest import HARNESS
from tests.cli.support import retinue
from tests.support.programs import require


def test_a_team_file_runs_one_with_the_variables_and_paths_that_it_names(tmp_path, monkeypatch):
    require("bwrap")
    monkeypatch.setenv("PASSED", "one")
    monkeypatch.setenv("KEPT", "private")
    (tmp_path / "given").touch()
    (team := tmp_path / "team.yaml").write_text(f"""
        experts:
          coder:
            runtime:
              acp: {json.dumps(HARNESS, default=str)}
              pass_env: [PASSED]
              env: {{SET: 2}}
              readable: [given]
    """)
    orders = [f"!variable {name}" for name in ("PASSED", "SET", "KEPT")]
    orders += [f"!exists {tmp_path / 'given'}", f"!exists {team}"]
    result = retinue("run", team, "\n".join(orders), "--db", tmp_path / "db")
    assert (result.exit_code, result.stdout) == (0, "one|2|unset|True|False\n")
