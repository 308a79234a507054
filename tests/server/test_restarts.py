"""Servers that are killed, drained and doubled. Each test starts its own."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import anthropic
import httpx2
import pytest

from tests.server.flows import (
    LOOKUP,
    after,
    exchange,
    frames,
    history,
    message,
    new_agent,
    new_session,
    of,
    said,
    send,
    tool_result,
    types,
    until,
)
from tests.support.provider import Call, Stream
from tests.support.server import ServerProcess

KEY = "key-from-the-environment"


def test_a_turn_outlives_a_kill_and_a_client_sees_each_event_once(database, provider, tmp_path):
    provider.script(Call("lookup"), Stream("Lost", end="stall"), "Finished.")
    with ServerProcess(database, provider, tmp_path, api_key=KEY, heartbeat_timeout=2) as server:
        client = server.client(KEY)
        session = new_session(client, new_agent(client, tools=[LOOKUP]))
        seen = exchange(client, session, "Go")
        answer = tool_result(seen[-1].stop_reason.event_ids[0], "Found."), message("Queued")
        once = {"extra_headers": {"Idempotency-Key": "answer"}}
        with client.beta.sessions.events.stream(session.id, **after(seen[-1].cursor)) as stream:
            sent = send(client, session, *answer, **once)
            assert provider.stalled.wait(60)
            provider.script("Finished.", "Second.")
            server.kill()
            with suppress(httpx2.TransportError, anthropic.APIConnectionError):
                for event in stream:
                    seen.append(event)

        client = server.start().client(KEY)
        assert send(client, session, *answer, **once) == sent
        with client.beta.sessions.events.stream(session.id, **after(seen[-1].cursor)) as stream:
            seen += until(stream)
        assert seen == history(client, session)
    assert len({event.id for event in seen}) == len(seen)
    assert said(seen) == ["Finished.", "Second."] and "session.status_rescheduled" in types(seen)
    assert server.printed == ""


@pytest.mark.postgres
def test_two_servers_share_sessions_and_one_drains_into_the_other(database, provider, tmp_path):
    def start():
        return ServerProcess(database, provider, tmp_path, ping_interval=0.2, drain_timeout=1)

    provider.script(lambda request: request.prompt)
    with start() as first:
        [key] = re.findall(r"rtn_\S+", first.printed)
        one = first.client(key)
        session, slow = new_session(one), new_session(one)
        provider.script(Stream("Lost", end="stall"))
        send(one, slow, message("Go"))
        assert provider.stalled.wait(60)
        provider.script(lambda request: request.prompt)

        with start() as second, ThreadPoolExecutor(8) as threads:
            assert second.printed == ""
            two, once = second.client(key), {"Idempotency-Key": "one"}
            sent = threads.map(
                lambda client: send(client, session, message("Hi"), extra_headers=once),
                [one, two] * 4,
            )
            assert len({event.id for [event] in sent}) == 1
            with two.beta.sessions.events.stream(session.id, **after(0)) as stream:
                assert until(stream) == history(one, session)
            assert len(of(history(two, session), "user.message")) == 1

            with first.http(key).stream("GET", f"/v1/sessions/{slow.id}/events/stream") as idle:
                pings = frames(idle)
                assert next(pings) == {"event": "ping", "data": {"type": "ping"}}
                first.process.send_signal(signal.SIGTERM)
                assert {frame["event"] for frame in pings} <= {"ping"}
            assert first.process.wait(60) == 0
            with two.beta.sessions.events.stream(slow.id, **after(0)) as stream:
                assert said(until(stream)) == ["Go"]

            with second.http(key).stream("GET", f"/v1/sessions/{slow.id}/events/stream") as stream:
                events = frames(stream)
                next(events), next(events)
                second.with_keys(lambda keys: keys.revoke("key_first"))
                send(second.client(second.new_key("default")), slow, message("Secret"))
                assert {frame["event"] for frame in events} <= {"ping"}
    assert "Traceback" not in first.log.read_text()
