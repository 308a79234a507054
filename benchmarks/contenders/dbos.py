"""Pydantic AI on DBOS: a turn is a workflow, and each request and tool call is a step.

The history is the workflow's input, since recovery needs it. DBOS leaves the journal mode alone, so
the file is put in WAL mode for it, like everyone else's.
"""

import sqlite3
from contextlib import asynccontextmanager, closing

from dbos import DBOS
from pydantic_ai.durable_exec.dbos import DBOSDurability

from benchmarks.contenders.pydantic_ai import agent_on, sessions_of
from benchmarks.script import look_up


@asynccontextmanager
async def durable(folder, model):
    path = folder / "dbos.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
    DBOS(config={"name": "clerk", "system_database_url": f"sqlite:///{path}", "log_level": "ERROR"})
    agent = agent_on(model, DBOS.step()(look_up), [DBOSDurability()])

    @DBOS.workflow()
    async def run(prompt, history):
        result = await agent.run(prompt, message_history=history)
        return result.output, result.new_messages()

    DBOS.launch()
    try:
        yield sessions_of(run)
    finally:
        DBOS.destroy(destroy_registry=True)
