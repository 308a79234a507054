import json
import os
import subprocess

from tests.cli.support import PROGRAM

READER = """
experts:
  reader:
    tools: [trip_tools:read_file]
    model_settings: {parallel_tool_calls: false}
"""


def test_a_real_model_reads_a_file_and_a_second_process_goes_on(real_model, folder):
    (folder / "reader.yaml").write_text(READER)
    (folder / "door.txt").write_text("The door code is 4817.")
    env = {**os.environ, **real_model.env, "RETINUE_MODEL": real_model.model}

    def ask(prompt):
        command = [*PROGRAM, "run", "reader.yaml", prompt, "--session", "s", "--json"]
        return json.loads(subprocess.check_output(command, env=env))

    first = ask("Read the file door.txt. What is the door code?")
    assert "4817" in first["output"]
    (folder / "door.txt").unlink()  # Now only the session knows.
    second = ask("Repeat the door code that you just told me.")
    assert "4817" in second["output"]
    assert second["turn_id"] != first["turn_id"]
