"""An HTTP client for one session, which retries and reconnects as a careful program would."""

import asyncio
import json
import random
import uuid
from contextlib import suppress

import httpx2

KEY = "a-key-for-the-cluster-tests-alone"
SERVER_SETTINGS = {"api_key": KEY, "ping_interval": 1, "requests_per_minute": 10**6}
PATIENCE = 5


class Customer:
    """Each request goes to any server that is up. `seen` is every event that its stream gave."""

    def __init__(self, servers):
        self.session_id = None
        self.seen = []
        self.acknowledged = []
        self.retries = self.reconnections = 0
        self._servers = servers
        self._http = httpx2.AsyncClient(
            headers={"x-api-key": KEY}, timeout=PATIENCE, trust_env=False, verify=False
        )

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self._http.aclose()

    async def begin(self, agent):
        environment = await self.request("POST", "/v1/environments", json={"name": "tests"})
        body = {"agent": agent, "environment_id": environment["id"]}
        self.session_id = (await self.request("POST", "/v1/sessions", json=body))["id"]

    async def prompt(self, text):
        await self.send(type="user.message", content=[{"type": "text", "text": text}])
        self.acknowledged.append(text)

    async def send(self, **event):
        await self.request("POST", self._events, json={"events": [event]})

    async def listed(self):
        """The session's events, as a server lists them now."""
        events, page = [], {}
        while True:
            found = await self.request("GET", self._events, params=page)
            events += found["data"]
            if not found["next_page"]:
                return events
            page = {"page": found["next_page"]}

    async def request(self, method, path, **options):
        headers = {"idempotency-key": uuid.uuid4().hex}
        while True:
            with suppress(httpx2.TransportError):
                url = await self._any_server() + path
                response = await self._http.request(method, url, headers=headers, **options)
                if response.status_code != 503:
                    assert response.is_success, f"{response.status_code} {response.text}"
                    return response.json()
            self.retries += 1
            await asyncio.sleep(random.uniform(0.1, 1))

    async def stream(self):
        """Events from where it last left off, for ever."""
        while True:
            with suppress(httpx2.TransportError):
                url = f"{await self._any_server()}{self._events}/stream"
                headers = {"last-event-id": self.seen[-1]["cursor"] if self.seen else "0"}
                async with self._http.stream("GET", url, headers=headers) as response:
                    assert response.status_code in (200, 503), await response.aread()
                    async for line in response.aiter_lines():
                        if line.startswith("data:") and "cursor" in (event := json.loads(line[5:])):
                            self.seen.append(event)
                            yield event
            self.reconnections += 1
            await asyncio.sleep(random.uniform(0.1, 1))

    @property
    def _events(self):
        return f"/v1/sessions/{self.session_id}/events"

    async def _any_server(self):
        while not (up := [server.url for server in self._servers if server.url]):
            await asyncio.sleep(0.1)
        return random.choice(up)


def ends_turn(event):
    idle = event["type"] == "session.status_idle"
    return idle and event["stop_reason"]["type"] != "requires_action"
