"""Minting a token for one session."""

import time
from datetime import datetime
from typing import Annotated

from fastapi import Response
from pydantic import Field, StrictBool

from retinue.server.auth import keyed_router
from retinue.server.context import Caller
from retinue.server.errors import unsupported
from retinue.server.responses import respond
from retinue.server.wire import Id, Wire, moment
from retinue.service.confinement import Confinement

router = keyed_router("/v1/retinue/sessions/{session_id}/tokens", "retinue")


class NewSessionToken(Wire):
    """`user` is recorded with the bearer's answers. By default it is the key's id."""

    expires_in_seconds: Annotated[int, Field(ge=1, le=86400)] = 900
    user: Id | None = None
    may_approve: StrictBool = True


class SessionToken(Wire):
    token: str
    session_id: str
    expires_at: datetime


@router.post("", response_model=SessionToken)
async def create_session_token(
    call: Caller, session_id: str, body: NewSessionToken | None = None
) -> Response:
    """A token that opens this session alone. It is not kept for an `Idempotency-Key`."""
    if call.server.authorize:
        raise unsupported("session tokens inside an app", "Its authorize() says who is calling.")
    await call.tenancy.record(session_id)
    body, now = body or NewSessionToken(), time.time()
    user, seconds = body.user or call.key.id, body.expires_in_seconds
    confinement = Confinement(user, session_id=session_id, may_approve=body.may_approve)
    token = await call.server.session_tokens.mint(call.key, confinement, seconds)
    minted = SessionToken(token=token, session_id=session_id, expires_at=moment(now + seconds))
    response = respond(minted)
    response.headers["cache-control"] = "no-store"
    return response
