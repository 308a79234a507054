"""Work to a rubric, with only the `anthropic` SDK.

Set ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY to those of a Retinue server.
"""

import sys

from anthropic import Anthropic

RUBRIC = """\
- /mnt/session/outputs/notes.md exists, and is under 120 words.
- It says that exports now stream, and that `--all` is gone.
- It tells users of `--all` what to do instead, with a command.
"""
TASK = "Write release notes for 2.0: exports now stream, and `--all` gives way to `--since 0`."

beta = Anthropic().beta
files = [{"name": name, "enabled": True} for name in ("read", "write", "edit")]
toolset = {"type": "agent_toolset_20260401", "default_config": {"enabled": False}, "configs": files}
agent = beta.agents.create(name="Writer", model="default", tools=[toolset])
session = beta.sessions.create(agent=agent.id, environment_id="default")

with beta.sessions.events.stream(session.id) as stream:
    rubric = {"type": "text", "content": RUBRIC}
    outcome = {"type": "user.define_outcome", "description": TASK, "rubric": rubric}
    beta.sessions.events.send(session.id, events=[outcome])
    for event in stream:
        if event.type == "span.outcome_evaluation_end":
            print(f"Draft {event.iteration + 1}: {event.result}. {event.explanation}")
        elif event.type == "session.status_idle":
            break

for file in beta.files.list(scope_id=session.id):
    print(f"\n{file.filename}:\n{beta.files.download(file.id).text()}")
[evaluation] = beta.sessions.retrieve(session.id).outcome_evaluations
sys.exit(evaluation.result != "satisfied")
