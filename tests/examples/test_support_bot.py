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

from tests.support.provider import MODELS, Call, Stream

FOLDER = Path(__file__).parents[2] / "examples/support_bot"


def talks_to(process, port):
    return any(link.raddr and link.raddr.port == port for link in process.net_connections())


@contextmanager
def workers(cwd):
    """Two workers, and a function that sends either of them a request."""
    command = [sys.executable, "-m", "uvicorn", "--app-dir", FOLDER, "app:api", "--workers", "2"]
    command += ["--port", "0", "--no-access-log", "--timeout-worker-healthcheck", "100"]
    env = {**os.environ, "RETINUE_MODEL": MODELS["chat"], "RETINUE_DB": "support.db"}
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


def test_a_large_refund_waits_for_approval_and_is_paid_once_though_a_worker_dies(
    provider, tmp_path
):
    def refunded():
        with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
            return dict(shop.execute("SELECT id, refunded_cents FROM orders"))

    provider.script(
        Call("list_orders"),
        [
            Call("refund", {"order": "A1", "cents": 4900}),
            Call("refund", {"order": "A2", "cents": 900}),
        ],
        Stream("Both are", end="stall"),
        lambda request: " ".join(request.results),
    )
    with workers(tmp_path) as (send, processes), ThreadPoolExecutor(6) as clients:
        message = {"id": "m1", "text": "Refund everything."}
        first, *repeats = clients.map(lambda _: send("/customers/c1/messages", message), range(6))
        assert (first["status"], repeats) == ("awaiting", [first] * 5)
        assert "kettle" in provider.requests[1].results[0]
        assert refunded() == {"A1": 0, "A2": 900}

        [waiting] = send("/approvals")
        assert (waiting["order"], waiting["cents"]) == ("A1", 4900)
        send(f"/customers/c1/approvals/{waiting['ticket']}", {"approved": True, "by": "billing"})
        assert provider.stalled.wait(60)
        drivers = [each for each in processes if talks_to(each, provider.server_port)]
        assert drivers
        for driver in drivers:
            driver.kill()

        done = send(f"/customers/c1/turns/{first['turn']}")
        assert done["reply"] == "Refunded 4900 cents. Refunded 900 cents."
        assert (refunded(), send("/approvals")) == ({"A1": 4900, "A2": 900}, [])
