import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from tests.support.provider import MODELS, Call, Status, Stream

FOLDER = Path(__file__).parents[2] / "examples/support_bot"


def talks_to(process, port):
    return any(link.raddr and link.raddr.port == port for link in process.net_connections())


@contextmanager
def workers(cwd):
    """Two workers, and a function that sends either of them a request."""
    command = [sys.executable, "-m", "uvicorn", "--app-dir", FOLDER, "app:api", "--workers", "2"]
    command += ["--port", "0", "--no-access-log", "--timeout-worker-healthcheck", "30"]
    env = {**os.environ, "SUPPORT_MODELS": f"{MODELS['anthropic']},{MODELS['chat']}"}
    env["RETINUE_DB"] = "support.db"
    with subprocess.Popen(
        command, cwd=cwd, env=env, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as server:
        try:
            log = ""
            while log.count("startup complete") < 2:
                log += (line := server.stderr.readline())
                assert line, log
            url = re.search(r"http://127\.0\.0\.1:\d+", log)[0]

            def send(path, body=None):
                data = body and json.dumps(body).encode()
                request = Request(url + path, data, {"content-type": "application/json"})
                with build_opener(ProxyHandler({})).open(request) as response:
                    return json.loads(response.read() or "null")

            yield (
                send,
                [psutil.Process(int(pid)) for pid in re.findall(r"server process .(\d+)", log)],
            )
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def test_a_large_refund_is_lowered_and_paid_once_though_a_model_and_a_worker_die(
    provider, tmp_path
):
    def refunded():
        with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
            return dict(shop.execute("SELECT id, refunded_cents FROM orders"))

    provider.script(
        Status(529),
        Call("hand_off", {"expertId": "billing"}),
        Call("list_orders"),
        [
            Call("refund", {"order": "A1", "cents": 4900}),
            Call("refund", {"order": "A2", "cents": 900}),
        ],
        Stream("Both are", end="stall"),
        lambda request: " ".join(request.results),
        Call("hand_off", {"expertId": "billing"}),
        "Not now.",
    )
    with workers(tmp_path) as (send, processes), ThreadPoolExecutor(6) as clients:
        message = {"id": "m1", "text": "Refund everything to 4242-4242-4242-4242."}
        first, *repeats = clients.map(lambda _: send("/customers/c1/messages", message), range(6))
        assert (first["status"], repeats) == ("awaiting", [first] * 5)
        asked = provider.requests[3]
        assert (asked.format, asked.prompt) == ("chat", "Refund everything to [card].")
        assert ("kettle" in asked.results[0], "4242" in asked.results[0]) == (True, False)
        assert refunded() == {"A1": 0, "A2": 900}

        [waiting] = send("/approvals")
        assert waiting["arguments"] == {"order": "A1", "cents": 4900}
        verdict = {"approved": True, "by": "billing", "arguments": {"order": "A1", "cents": 2500}}
        send(f"/approvals/{waiting['session_id']}/{waiting['id']}", verdict)
        assert provider.stalled.wait(60)
        drivers = [each for each in processes if talks_to(each, provider.server_port)]
        assert drivers
        for driver in drivers:
            driver.kill()

        done = send(f"/customers/c1/turns/{first['turn']}")
        assert done["reply"].endswith("Refunded 2500 cents. Refunded 900 cents.")
        assert (refunded(), send("/approvals")) == ({"A1": 2500, "A2": 900}, [])

        assert send("/customers/c2/messages", message)["reply"] == "Not now."
        assert ("refund" in asked.tools, "refund" in provider.requests[-1].tools) == (True, False)
