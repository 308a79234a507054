"""A small ACP harness that does what its prompt says. It is written against the wire, so that it
starts at once and shares no code with the client.

Each line of the prompt that begins with `!` is an order. It answers with what the orders gave.
$SESSIONS says how it gets sessions back: by `load` (the default), or `never`.
"""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
from pathlib import Path

ids, pending, writing = itertools.count(), {}, threading.Lock()
cancelled = threading.Event()
servers = []
MEMORY = Path.home() / "prompts"


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    params = {"sessionId": "s1", "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)


def say(text, kind="agent_message_chunk"):
    update(kind, content={"type": "text", "text": text})


def allowed(call_id, **arguments):
    id, kinds = next(ids), ["allow_always", "allow_once", "reject_always", "reject_once"]
    pending[id] = queue.Queue()
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    call = {"toolCallId": call_id, "rawInput": arguments}
    params = {"sessionId": "s1", "toolCall": call, "options": options}
    send(id=id, method="session/request_permission", params=params)
    outcome = pending[id].get()["outcome"]
    return outcome.get("optionId", outcome.get("outcome"))


def begin(title, kind, /, **arguments):
    id = f"c{next(ids)}"
    update("tool_call", toolCallId=id, title=title, kind=kind, status="pending")
    update("tool_call_update", toolCallId=id, status="in_progress", rawInput=arguments)
    return id


def end(id, text, status="completed"):
    content = [{"type": "content", "content": {"type": "text", "text": text}}]
    update("tool_call_update", toolCallId=id, status=status, content=content)
    return text


def linger():
    """Say something, and go on only once the file `go` exists."""
    say("So far")
    while not Path("go").exists():
        cancelled.wait(0.01)
    return ", so good"


def write(name, asks="1"):
    say("Writing.")
    id = begin("Write", "edit", path=name)
    verdicts = [allowed(id, path=name, ask=n) for n in range(int(asks))]
    if set(verdicts) != {"allow_once"}:
        return end(id, f"got {verdicts[-1]}", "failed")
    Path(name).write_text("written")
    return end(id, f"wrote {name}")


def note_verdict():
    verdict = allowed(begin("Ask", "edit"))
    with MEMORY.open("a") as memory:
        print(f"verdict: {verdict}", file=memory)
    return verdict


def overlap():
    first, second = begin("A", "read", path="a"), begin("B", "read", path="b")
    begin("C", "read", path="never finished")
    return end(first, "a") + end(second, "b")


def work():
    """Start a child that holds our stdout, say who we are, and wait to be cancelled."""
    child = subprocess.Popen([sys.executable, "-c", "import signal; signal.pause()"])
    begin("Work", "execute", pids=[os.getpid(), child.pid])
    cancelled.wait()
    Path("cancelled").touch()
    return "stopped"


class Mcp:
    def __init__(self):
        [server] = servers
        command = [server["command"], *server["args"]]
        self.process = subprocess.Popen(command, stdin=-1, stdout=-1, text=True)
        client = {"name": "harness", "version": "1"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.send(method="notifications/initialized")

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def ask(self, method, **params):
        self.send(id=next(ids), method=method, params=params)
        return json.loads(self.process.stdout.readline())["result"]


spawned = []


def use(name, *arguments):
    """Call one of the host's tools. `$RUN` stands for the last run that was spawned."""
    arguments = json.loads(" ".join(arguments).replace("$RUN", "".join(spawned[-1:])))
    id = begin(f"retinue_{name}", "other", **arguments)
    text = Mcp().ask("tools/call", name=name, arguments=arguments)["content"][0]["text"]
    if name == "spawn_expert":
        spawned.extend(filter(None, [json.loads(text).get("invocationId")]))
    return end(id, text)


def give_up_waiting():
    mcp, wait = Mcp(), {"name": "wait_experts", "arguments": {"invocationIds": spawned}}
    mcp.send(id="wait", method="tools/call", params=wait)
    mcp.ask("tools/call", name="list_agents", arguments={})
    mcp.send(method="notifications/cancelled", params={"requestId": "wait"})
    return "gave up"


ORDERS = {
    "write": write,
    "note_verdict": note_verdict,
    "overlap": overlap,
    "work": work,
    "linger": linger,
    "announce": lambda: end(begin("Who", "execute", pids=[os.getpid()]), "me"),
    "env": lambda: end(begin("env", "execute"), f"KEY={os.environ['KEY']}") and "listed",
    "use": use,
    "give_up_waiting": give_up_waiting,
    "tools": lambda: " ".join(tool["name"] for tool in Mcp().ask("tools/list")["tools"]),
    "recall": MEMORY.read_text,
    "exists": lambda path: str(Path(path).exists()),
    "writable": lambda path: str(os.access(path, os.W_OK)),
    "cwd": os.getcwd,
    "pid": lambda: str(os.getpid()),
    "variable": lambda name: os.environ.get(name, "unset"),
    "think": lambda: say("Hmm.", "agent_thought_chunk") or "thought",
}


def prompt(id, blocks):
    text = "\n".join(block.get("text", f"<{block['type']}>") for block in blocks)
    with MEMORY.open("a") as memory:
        print(json.dumps(text), file=memory)
    orders = [line[1:].split() for line in text.splitlines() if line.startswith("!")]
    if ["fail"] in orders:
        return send(id=id, error={"code": -32000, "message": f"Bad key {os.environ['KEY']}"})
    answer = "|".join([ORDERS[name](*rest) for name, *rest in orders] or ["heard"])
    say(answer[:3])
    say(answer[3:])
    total = len(MEMORY.read_text().splitlines()) / 4
    update("usage_update", used=1, size=9, cost={"amount": total, "currency": "USD"})
    usage = {"totalTokens": 17, "inputTokens": 10, "outputTokens": 5, "cachedReadTokens": 2}
    stop = "cancelled" if cancelled.is_set() else "end_turn"
    return send(id=id, result={"stopReason": stop, "usage": usage})


for message in map(json.loads, sys.stdin):
    id, params = message.get("id"), message.get("params", {})
    servers = params.get("mcpServers", servers)
    match message.get("method"):
        case None:
            pending[id].put(message.get("result", {"outcome": {}}))
        case "initialize":
            able = {"loadSession": os.environ.get("SESSIONS") != "never"}
            able["promptCapabilities"] = {"image": True}
            send(id=id, result={"protocolVersion": 1, "agentCapabilities": able})
        case "session/new":
            MEMORY.write_text("")
            send(id=id, result={"sessionId": "s1"})
        case "session/load" if MEMORY.exists():
            say("REPLAYED")
            end(begin("Replayed", "read"), "REPLAYED")
            send(id=id, result={})
        case "session/load":
            send(id=id, error={"code": -32002, "message": "No such session"})
        case "session/prompt":
            threading.Thread(target=prompt, args=(id, params["prompt"]), daemon=True).start()
        case "session/cancel":
            cancelled.set()
