"""What the demo's experts say when there is no model. Each reply is made from real tool results."""

import json
from collections.abc import Callable

from retinue import ToolCall
from retinue.cli.ui.display import count
from retinue.cli.ui.text import one_line
from retinue.testing import Request, call

Reply = str | ToolCall | list[str | ToolCall]
Part = Callable[[Request], Reply]
_READABLE = (".md", ".txt", ".rst", ".toml", ".py", ".js", ".ts", ".go", ".rs", ".json", ".yaml")


def lead(request: Request) -> Reply:
    if not (results := request.results):
        return [
            "I will have the files counted and the main one read, both at once.",
            call("spawn_expert", expertId="counter", task="Count the files by type."),
            call("spawn_expert", expertId="reader", task="Read the main file."),
        ]
    match (last := results[-1]).name:
        case "spawn_expert":
            runs = [json.loads(result.text)["invocationId"] for result in results]
            return call("wait_experts", invocationIds=runs)
        case "wait_experts":
            findings = [run.get("output", "") for run in json.loads(last.text)["completed"]]
            listed = "".join(f"\n- {finding}" for finding in findings)
            return [f"They report:{listed}", call("save_report", text="\n".join(findings))]
    if last.is_error:
        return f"The survey is done, but I saved no report. {last.text}"
    return f"The survey is done, and the report is in {last.text}"


def counter(request: Request) -> Reply:
    if not request.results:
        return call("count_files")
    if (result := request.results[0]).is_error:
        return f"I could not count the files. {result.text}"
    if not (kinds := json.loads(result.text)):
        return "I looked through the folder, and counted no files."
    commonest = ", ".join(f"{kind} ({number})" for kind, number in list(kinds.items())[:3])
    return f"I counted {count(sum(kinds.values()), 'file')}. The commonest types: {commonest}."


def reader(request: Request) -> Reply:
    if not request.results:
        return call("list_files")
    if (result := request.results[0]).is_error:
        return f"I could not read the folder. {result.text}"
    if result.name == "list_files":
        names = [name for name in json.loads(result.text) if name.lower().endswith(_READABLE)]
        if not names:
            return "I went through the list of files, and found none that is written to be read."
        return call("read_file", path=min(names, key=lambda name: "readme" not in name.lower()))
    [asked] = [part for part in request.messages[-2].parts if isinstance(part, ToolCall)]
    opening = one_line(result.text.lstrip("# \n").partition("\n")[0], 80)
    return (
        f"I would start with {asked.arguments['path']}. Its first line reads as follows: {opening}"
    )
