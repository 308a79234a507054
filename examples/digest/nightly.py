"""A nightly digest of the documents in a folder. Stop it at any point: it goes on from there."""

import asyncio
import os
import sys
from datetime import timedelta
from pathlib import Path

from pydantic import BaseModel

from retinue import App, Expert, Flow, RunFailed, Webhook, flow


class Verdict(BaseModel):
    good: bool
    why: str


reader = Expert("reader", instructions="Sum up the document in two sentences.")
writer = Expert("writer", instructions="Write a one-page digest of the notes, in Markdown.")
judge = Expert(
    "judge", instructions="Is the digest short, and true to the notes?", output_type=Verdict
)


def list_documents(folder: str) -> list[str]:
    return sorted(str(path) for path in Path(folder).iterdir() if path.suffix in (".md", ".txt"))


def read(path: str) -> str:
    return f"{Path(path).name}\n\n{Path(path).read_text(encoding='utf-8-sig')}"


def publish(day: str, text: str) -> str:
    path = Path("digests", f"{day}.md")
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return str(path)


async def note_on(flow: Flow, path: str) -> str:
    text = await flow.step(f"read {path}", read, path, idempotent=True)
    try:
        return await flow.run(f"note {path}", reader, text)
    except RunFailed:
        return f"{Path(path).name} could not be summed up."


@flow(experts=[reader, writer, judge], max_concurrency=8)
async def digest(flow: Flow, folder: str) -> str:
    day = flow.now().date().isoformat()
    paths = await flow.step("list", list_documents, folder, idempotent=True)
    notes = await flow.gather(*(note_on(flow, path) for path in paths))
    draft = await flow.run("draft", writer, notes, thread="writer")
    for attempt in range(3):
        verdict = await flow.run(f"judge {attempt}", judge, {"notes": notes, "digest": draft})
        if verdict.good:
            break
        draft = await flow.run(f"redo {attempt}", writer, verdict.why, thread="writer")
    if await flow.ask("publish?", draft, bool, timeout=timedelta(hours=20)):
        return await flow.step("publish", publish, day, draft, idempotent=True)
    return "Not published."


async def main(folder: str) -> None:
    listeners = []
    if url := os.environ.get("DIGEST_WEBHOOK"):
        secret = os.environ["DIGEST_SECRET"]
        listeners.append(Webhook("editor", url, secret=secret, types=["ticket.opened"]))
    async with App("retinue.db", model=os.environ["RETINUE_MODEL"], listeners=listeners) as app:
        zone = os.environ.get("TZ", "UTC")
        await app.schedules.set("digest", digest, folder, cron="0 3 * * *", timezone=zone)
        print("Scheduled for 03:00. `retinue schedules run-now digest` runs it now.", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    if len(sys.argv) != 2 or "RETINUE_MODEL" not in os.environ:
        sys.exit("Usage: RETINUE_MODEL=provider:name python nightly.py FOLDER")
    asyncio.run(main(str(Path(sys.argv[1]).resolve())))
