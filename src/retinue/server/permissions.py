"""Which routes a confined caller may use. Which sessions, `service/confinement.py` decides.

A route that this file does not cover is closed to them, and so is a field that it does not name.
"""

from fastapi import Request

from retinue.service.confinement import Confinement, forbidden

_SESSION = "/v1/retinue/sessions/{session_id}"
_TURN = _SESSION + "/turns/{turn_id}"
_TICKET = _SESSION + "/tickets/{ticket_id}"

_FRONT_ENDS = "/v1/retinue/agents/{agent_id}/"

_OPEN = {
    "GET": {
        "/console",
        "/console/files/{file_id}",
        "/console/inbox",
        "/console/inbox/count",
        "/console/new",
        "/v1/files",
        "/v1/files/{file_id}",
        "/v1/files/{file_id}/content",
        "/v1/retinue/sessions",
        "/v1/retinue/tickets",
        "/v1/sessions",
    },
    "POST": {
        "/v1/files",
        "/v1/retinue/mcp",
        "/v1/sessions",
        "/v1/sessions/{session_id}/archive",
        "/v1/sessions/{session_id}/events",
        f"{_SESSION}/branch",
        f"{_SESSION}/turns",
        *(f"{_TURN}/{verb}" for verb in ("interrupt", "retry", "rewind", "steer")),
        *(f"{_TICKET}/{verb}" for verb in ("approve", "deny", "result")),
    },
    "DELETE": {"/v1/files/{file_id}", "/v1/retinue/mcp", "/v1/sessions/{session_id}"},
}

_ENDINGS = {("DELETE", "/v1/sessions/{session_id}"), ("POST", "/v1/sessions/{session_id}/archive")}

_FIELDS = {"/v1/sessions": {"agent", "environment_id", "initial_events", "title"}}
"""A session's metadata says whose it is, and its budget and inputs are the operator's to choose."""


def is_open(method: str, route: str) -> bool:
    reads_a_session = method == "GET" and "{session_id}" in route
    return reads_a_session or route.startswith(_FRONT_ENDS) or route in _OPEN.get(method, ())


def check_route(request: Request, confinement: Confinement) -> None:
    if not is_open(request.method, route := _route_of(request)):
        raise forbidden("You may use your own sessions, and this route is for more than those.")
    if confinement.session_id and (request.method, route) in _ENDINGS:
        raise forbidden("A session's token cannot end the session. Use an API key.")


def check_fields(request: Request, body: object) -> None:
    if (allowed := _FIELDS.get(_route_of(request))) and isinstance(body, dict):
        for name in sorted(body.keys() - allowed):
            raise forbidden(f"You may not set {name!r:.80}. Leave it out.")


def _route_of(request: Request) -> str:
    return getattr(request.scope.get("route"), "path", "")
