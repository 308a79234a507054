"""Scores the tests' small local model on the delegation dataset. It needs `llama-server`.

python -m benchmarks.delegation_eval FOLDER [options of `retinue eval`]
"""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from retinue.evals import delegation
from tests.support.real_model import serve

settings = {"parallel_tool_calls": False, "max_tokens": 64}
lead = replace(delegation.team.coordinator, model_settings=settings)
team = replace(delegation.team, coordinator=lead)

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    with serve(folder / "llama.log") as served:
        command = [
            *(sys.executable, "-m", "retinue.cli", "eval", "benchmarks.delegation_eval:team"),
            *("retinue.evals.delegation:dataset", "--model", served.model, "--concurrency", "1"),
            *("--db", str(folder / "retinue.db"), "--save", str(folder / "report.json")),
        ]
        sys.exit(subprocess.call([*command, *sys.argv[2:]], env=os.environ | served.env))
