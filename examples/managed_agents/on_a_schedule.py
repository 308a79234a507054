"""Run an agent at 08:00 on weekdays, and once now to see what it says."""

import sys
import time

from anthropic import Anthropic

beta = Anthropic().beta

deployment = next((each for each in beta.deployments.list() if each.name == "Morning tip"), None)
if deployment is None:
    content = [{"type": "text", "text": "Give me one tip for writing clearer commit messages."}]
    deployment = beta.deployments.create(
        name="Morning tip",
        agent=beta.agents.create(name="Coach", model="default", system="Be brief.").id,
        environment_id="default",
        initial_events=[{"type": "user.message", "content": content}],
        schedule={"type": "cron", "expression": "0 8 * * 1-5", "timezone": "Europe/Oslo"},
    )
print(f"{deployment.id} next runs at {deployment.schedule.upcoming_runs_at[0]}")

run = beta.deployments.run(deployment.id)
if run.error:
    sys.exit(run.error.message)
while beta.sessions.retrieve(run.session_id).status in ("running", "rescheduling"):
    time.sleep(0.5)
for event in beta.sessions.events.list(run.session_id, types=["agent.message", "session.error"]):
    print(event.content[0].text if event.type == "agent.message" else event.error.message)
