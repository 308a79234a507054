"""The routes of the installed SDK, and the page that says which of them the server has.

`python -m tests.server.sdk_routes` writes the page's tables again.
"""

import inspect
import re
from dataclasses import dataclass
from pathlib import Path

import anthropic
from anthropic._resource import SyncAPIResource

PAGE = Path(__file__).parents[2] / "docs/reference/compatibility.md"
FAMILIES = (
    *("sessions", "agents", "environments", "files", "skills", "memory_stores", "vaults"),
    *("deployments", "deployment_runs", "dreams"),
)

_HEADING = "## Routes\n"
_EVERY_CALL = {"betas", "workspace_id", "extra_headers", "extra_query", "extra_body", "timeout"}


@dataclass(frozen=True)
class SDKRoute:
    call: str
    method: str
    path: str
    parameters: tuple[str, ...]


def sdk_routes():
    with anthropic.Anthropic(api_key="unused") as client:
        return [route for name in FAMILIES for route in _routes(getattr(client.beta, name), name)]


def _routes(resource, prefix):
    names = (name for name in vars(type(resource)) if not name.startswith(("_", "with_")))
    members = {f"{prefix}.{name}": getattr(resource, name) for name in names}
    for call, member in members.items():
        if callable(member):
            source = inspect.getsource(member)
            [method] = re.findall(r"self\._(get|post|put|patch|delete)(?:_api_list)?\(", source)
            [path] = set(re.findall(r'"(/v1/[^"?]*)', source))
            own = (name for name in inspect.signature(member).parameters if name not in _EVERY_CALL)
            yield SDKRoute(call, method.upper(), path, tuple(own))
    for call, member in members.items():
        if isinstance(member, SyncAPIResource):
            yield from _routes(member, call)


def page(openapi):
    """The page as it should be: its text up to the tables, and then the tables."""
    routes, rows = sdk_routes(), {True: [], False: []}
    for route in routes:
        operation = openapi["paths"].get(route.path, {}).get(route.method.lower())
        path = re.sub(r"\{\w+\}", "{id}", route.path)
        row = f"| `{route.call}` | `{route.method} {path}` |"
        if operation:
            taken = _parameters(operation, openapi["components"]["schemas"])
            refused = (f"`{name}`" for name in route.parameters if name not in taken)
            row = f"{row} {', '.join(refused)}".rstrip() + " |"
        rows[bool(operation)].append(row)
    lines = [
        PAGE.read_text().partition(_HEADING)[0] + _HEADING,
        f"These {len(rows[True])} routes of `client.beta`, in `anthropic` {anthropic.__version__}, "
        "are served.\n`python -m tests.server.sdk_routes` writes these tables from the SDK.\n",
        "| Call | Route | Refused arguments |\n| --- | --- | --- |",
        *rows[True],
    ]
    if others := rows[False]:
        lines += [f"\nThese {len(others)} are not. Each gives a 404 that names it.\n"]
        lines += ["| Call | Route |\n| --- | --- |", *others]
    return "\n".join(lines) + "\n"


def _parameters(operation, schemas):
    """By the SDK's names. A field that can only be null is not taken."""
    names = [parameter["name"] for parameter in operation.get("parameters", ())]
    for body in operation.get("requestBody", {}).get("content", {}).values():
        reference = body["schema"].get("$ref")
        fields = (schemas[reference.split("/")[-1]] if reference else body["schema"])["properties"]
        names += [name for name, field in fields.items() if field.get("type") != "null"]
    return {"_".join(re.findall(r"\w+", name)) for name in names}


if __name__ == "__main__":
    import tempfile

    from tests.support.provider import Provider
    from tests.support.server import ServerProcess

    with (
        tempfile.TemporaryDirectory() as folder,
        Provider() as provider,
        ServerProcess(f"{folder}/retinue.db", provider, folder) as server,
    ):
        PAGE.write_text(page(server.http(server.new_key()).get("/openapi.json").json()))
