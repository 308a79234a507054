"""Firefox, through geckodriver and the W3C WebDriver protocol."""

import socket
import subprocess
from contextlib import contextmanager

import httpx2

ELEMENT = "element-6066-11e4-a52e-4f735466cecf"


class Firefox:
    def __init__(self, http):
        self._http = http

    def open(self, url):
        self._post("url", url=url)

    def run(self, script):
        return self._post("execute/sync", script=script, args=[])

    def click(self, selector):
        self._post(f"element/{self._find(selector)}/click")

    def type(self, selector, text):
        self._post(f"element/{self._find(selector)}/value", text=text)

    def sees(self, text):
        """The implicit timeout waits for it."""
        self._post("element", using="xpath", value=f"//main[contains(., '{text}')]")

    def _find(self, selector):
        return self._post("element", using="css selector", value=selector)[ELEMENT]

    def _post(self, command, **body):
        response = self._http.post(command, json=body)
        assert response.is_success, response.text
        return response.json()["value"]


@contextmanager
def firefox(program, geckodriver):
    """What it would fetch for itself goes to a proxy of ours, which takes no connection."""
    command = [geckodriver, "--port", "0", "--websocket-port", "0", "--log", "info"]
    with (
        socket.socket() as deaf,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as driver,
    ):
        try:
            deaf.bind(("127.0.0.1", 0))
            proxy = f"127.0.0.1:{deaf.getsockname()[1]}"
            prefs = {"network.proxy.failover_direct": False, "network.proxy.allow_bypass": False}
            wanted = {
                "proxy": {"proxyType": "manual", "httpProxy": proxy, "sslProxy": proxy},
                "timeouts": {"implicit": 20_000},
                "moz:firefoxOptions": {"binary": program, "args": ["-headless"], "prefs": prefs},
            }
            address = next(line for line in driver.stdout if "Listening on" in line).split()[-1]
            with httpx2.Client(base_url=f"http://{address}", timeout=100, trust_env=False) as http:
                made = http.post("/session", json={"capabilities": {"alwaysMatch": wanted}})
                assert made.is_success, made.text
                http.base_url = session = (
                    f"http://{address}/session/{made.json()['value']['sessionId']}"
                )
                try:
                    yield Firefox(http)
                finally:
                    http.delete(session)
        finally:
            driver.terminate()
