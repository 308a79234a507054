import os
import subprocess
import sys

from retinue import sync
from tests.cli.support import retinue
from tests.docs.pages import ROOT
from tests.support.provider import MODELS
from tests.support.receiver import SECRET, Receiver


def test_a_digest_is_redone_approved_while_it_is_down_and_published(provider, tmp_path):
    def answer(request):
        if request.prompt.startswith('{"notes"'):
            return f'{{"good": {str("Short" in request.prompt).lower()}, "why": "Cut it"}}'
        return "Short" if request.prompt == "Cut it" else "Long"

    provider.script(answer)
    library, db = ROOT / "examples/research/library", tmp_path / "retinue.db"
    command = [sys.executable, ROOT / "examples/digest/nightly.py", library]

    def running(url):
        env = {"DIGEST_WEBHOOK": url, "DIGEST_SECRET": SECRET, "RETINUE_MODEL": MODELS["chat"]}
        env = os.environ | env | {"TZ": "Europe/Oslo"}
        return subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE)

    with Receiver() as receiver:
        with running(receiver.url) as program:
            try:
                assert program.stdout.readline().startswith(b"Scheduled")
                assert retinue("schedules", "run-now", "digest", "--db", db).exit_code == 0
                receiver.wait_until(lambda: receiver.posts)
            finally:
                program.kill()
        ids = receiver.posts[0][1]["data"]
        answering = "sessions", "submit", ids["session_id"], ids["ticket_id"]
        assert retinue(*answering, "perhaps", "--db", db).exit_code == 2
        assert retinue(*answering, "true", "--db", db).exit_code == 0
        with running(receiver.url) as program, sync.App(db, drive=False) as app:
            try:
                path = app.get_session(ids["session_id"]).get_turn(ids["turn_id"]).result()
            finally:
                program.kill()
    assert (tmp_path / path).read_text() == "Short"
    assert len(provider.requests) == len(list(library.iterdir())) + 4
