"""The public surface as text. `python -m tests.promises.surface` pins it in `interface/`.

Python's is written as stubs, from the running objects, since the blocking API and the structs'
constructors exist only at run time.
"""

import ast
import enum
import inspect
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import get_args

import griffe
import msgspec
import typer
from fastapi import FastAPI

from retinue import OutputItem
from retinue.app.resources import Credentials, Files, Memories, Skills
from retinue.cli.program import commands as root
from retinue.core.facts import Fact
from retinue.protocols.routes import ROUTERS
from retinue.server.factory import OWN_ROUTERS

PINNED = Path(__file__).with_name("interface")
MODULES = (
    *("retinue", "retinue.sync", "retinue.testing", "retinue.events", "retinue.hooks"),
    *("retinue.output", "retinue.runtime", "retinue.transcripts", "retinue.asgi"),
    "retinue.evals",
)
PROTOCOL = ("__call__", "__enter__", "__exit__", "__aenter__", "__aexit__")
UNEXPORTED = (Files, Skills, Memories, Credentials, *get_args(OutputItem), *get_args(Fact))
HANDED_OUT = {
    *("Session", "SessionInfo", "SessionStatus", "Turn", "RunNode", "Ticket", "ThreadHistory"),
    *("Manifest", "Page", "Credential", "MemoryEntry", "MemoryStore", "OutputFile", "Request"),
    *("SkillVersion", "StoredFile", "StoredSkill", "Scope", "Status", "ToolContext"),
    "SentRequest",
}
"""Classes that programs are given and do not build. Their constructors are not promised."""

INTERNAL = {
    "ACP": {"aclose", "kind", "name", "stateful", "steerable", "step", "traits"},
    "Record": {"kind", "parent", "revision"},
    "ScriptedModel": {"prepare_messages", "reports_cost", "request", "request_stream"},
}
"""Members that other layers use, and that the docs do not offer to programs."""


class Unspelled:
    def __repr__(self):
        return "..."


def parameters(function):
    def plain(each):
        literal = each.default is each.empty or isinstance(each.default, int | float | str | None)
        return each.replace(annotation=each.empty, default=each.default if literal else Unspelled())

    listed = inspect.signature(function).parameters.values()
    return str(inspect.Signature([plain(each) for each in listed]))[1:-1]


def function_stub(name, function):
    waits = inspect.iscoroutinefunction(function)
    return f"{'async ' if waits else ''}def {name}({parameters(function)}): ..."


def constructor(cls):
    if issubclass(cls, msgspec.Struct):
        return [f"def __init__(self, {parameters(cls)}): ..."]
    return [function_stub("__init__", cls.__init__)] if inspect.isfunction(cls.__init__) else []


def member_stub(cls, name):
    member = getattr(cls, name, None)
    if inspect.ismethod(member):
        return function_stub(name, member.__func__)
    if inspect.isfunction(member):
        return function_stub(name, member)
    value = member.value if isinstance(member, enum.Enum) else member
    return f"{name} = {value!r}" if isinstance(value, str) else f"{name}: object"


def class_stub(name, cls, exported, *, constructed):
    own = [each for each in cls.__mro__ if each.__module__.startswith("retinue")]
    names = set()
    for each in own:
        names.update(vars(each), inspect.get_annotations(each))
        names.update(re.findall(r"self\.(\w+)(?::.*)? = ", inspect.getsource(each)))
        names -= INTERNAL.get(each.__name__, set())
    public = sorted(each for each in names if each in PROTOCOL or not each.startswith("_"))
    bases = [
        each.__name__
        for each in cls.__mro__[1:-1]
        if each in exported or each in (ValueError, LookupError, str, list)
    ]
    body = [*(constructor(cls) if constructed else ()), *(member_stub(cls, n) for n in public)]
    return "\n    ".join([f"class {name}({', '.join(bases)}):", *(body or ["..."])])


def stub(name, value, exported):
    if inspect.isclass(value):
        handed_out = name not in exported or name in HANDED_OUT
        return class_stub(name, value, exported.values(), constructed=not handed_out)
    return function_stub(name, value) if inspect.isfunction(value) else f"{name}: object"


def stubs(module_name):
    module = import_module(module_name)
    exported = {name: getattr(module, name) for name in module.__all__}
    reached = {cls.__name__: cls for cls in UNEXPORTED} if module_name == "retinue" else {}
    return "".join(f"{stub(*each, exported)}\n" for each in (exported | reached).items())


def commands(command=None, words="retinue"):
    command = command or typer.main.get_command(root)
    yield words
    for parameter in command.params:
        yield from (f"{words} {name}" for name in (*parameter.opts, *parameter.secondary_opts))
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{words} {name}")


def routes():
    api = FastAPI()
    for router in (*OWN_ROUTERS, *ROUTERS):
        api.include_router(router)
    for path, methods in api.openapi()["paths"].items():
        for method, operation in methods.items():
            yield (route := f"{method.upper()} {path}")
            queries = [p["name"] for p in operation.get("parameters", ()) if p["in"] == "query"]
            yield from (f"{route}?{name}" for name in queries)


def today():
    """The text of each file of `interface/`."""
    lists = {"commands.txt": commands(), "routes.txt": routes()}
    listed = {name: "".join(f"{line}\n" for line in sorted(lines)) for name, lines in lists.items()}
    return {f"{module}.pyi": stubs(module) for module in MODULES} | listed


def breaks(name, old, new):
    """What a program written against `old` could no longer do."""
    if name.endswith(".txt"):
        return [f"{line} is gone" for line in old.splitlines() if line not in new.splitlines()]
    found = griffe.find_breaking_changes(load(old), load(new))
    explained = [f"{each.obj.path}: {each.kind.value}" for each in found]
    was, now = constants(old), constants(new)
    changed = [path for path in was if now.get(path, was[path]) != was[path]]
    return explained + [f"{path}: {was[path]} became {now[path]}" for path in changed]


def load(code):
    collection = griffe.ModulesCollection()
    collection["api"] = griffe.visit("api", Path("api.py"), code, modules_collection=collection)
    return collection["api"]


def constants(code):
    """What griffe does not compare: values, such as errors' codes, and what must be awaited."""
    module, found = load(code), {}
    for scope in module, *module.classes.values():
        for each in scope.functions.values():
            found[each.path] = "async def" if "async" in each.labels else "def"
        found |= {each.path: each.value for each in scope.attributes.values() if each.value}
    return found


def is_same(name, old, new):
    return (
        old == new
        if name.endswith(".txt")
        else ast.dump(ast.parse(old)) == ast.dump(ast.parse(new))
    )


def pin():
    texts = today()
    for name, text in texts.items():
        pinned = PINNED / name
        if pinned.exists() and (broken := breaks(name, pinned.read_text(), text)):
            sys.exit(
                "\n".join([f"Nothing was pinned. These would break users of {name}:", *broken])
            )
    for name, text in texts.items():
        (PINNED / name).write_text(text)
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", PINNED], check=True)


if __name__ == "__main__":
    pin()
