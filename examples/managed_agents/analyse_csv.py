"""Have an agent analyse a CSV file, and save what it writes.

python analyse_csv.py sales.csv "Which region sold the most?"
"""

import sys
from pathlib import Path

from anthropic import Anthropic

path, question = Path(sys.argv[1]), sys.argv[2]
beta = Anthropic().beta

agent = beta.agents.create(
    name="Analyst",
    model="default",
    system="Work answers out with Python. Write a short report to /mnt/session/outputs/report.md.",
    tools=[{"type": "agent_toolset_20260401"}],
)
file = beta.files.upload(file=path)
session = beta.sessions.create(
    agent=agent.id,
    environment_id="default",
    resources=[{"type": "file", "file_id": file.id, "mount_path": "data.csv"}],
)

with beta.sessions.events.stream(session.id) as stream:
    content = [
        {"type": "text", "text": f"The data is in {session.resources[0].mount_path}. {question}"}
    ]
    beta.sessions.events.send(session.id, events=[{"type": "user.message", "content": content}])
    for event in stream:
        if event.type == "agent.message":
            print(*(block.text for block in event.content))
        elif event.type == "session.error" and event.error.retry_status.type != "retrying":
            sys.exit(event.error.message)
        elif event.type == "session.status_idle":
            break

for output in beta.files.list(scope_id=session.id):
    target = Path(session.id, Path(output.filename).name)
    target.parent.mkdir(exist_ok=True)
    beta.files.download(output.id).write_to_file(target)
    print(f"Saved {target}")
