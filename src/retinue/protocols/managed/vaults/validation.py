"""Trying an OAuth credential on its MCP server."""

import time
from typing import Literal

from retinue.catalog.credentials import Credential
from retinue.catalog.oauth import TokenExchange, Tokens, sign_in_of
from retinue.core.errors import InvalidInput, Refused
from retinue.protocols.managed.vaults.models import FailedProbe, RefreshOutcome, Validation
from retinue.server.context import Call
from retinue.server.wire import moment

_PASSING = (408, 429)  # Refusals that say nothing of the grant.


async def validate(call: Call, credential: Credential) -> Validation:
    type, guard = credential.details["type"], call.server.host.options.guard
    if type != "mcp_oauth":
        raise InvalidInput(f"Only an mcp_oauth credential can be validated, not {type}.")
    if credential.archived_at is not None:
        raise Refused(f"The credential {credential.id} is archived.", code="archived")
    expired = call.catalog.credentials.fault(credential) is not None
    failed = None if expired else await _probe(call, credential)
    exchange = None
    if expired or _status_code(failed) == 401:
        exchange = await Tokens(call.catalog, guard.client).renew(credential)
        if exchange.status == "succeeded":
            failed = await _probe(call, credential)
    return Validation(
        credential_id=credential.id,
        vault_id=credential.parent,
        status=_verdict(failed, exchange),
        has_refresh_token=sign_in_of(credential).renewal is not None,
        mcp_probe=failed,
        refresh=_outcome(exchange) if exchange else None,
        validated_at=moment(time.time()),
    )


async def _probe(call: Call, credential: Credential) -> FailedProbe | None:
    from retinue.tools.mcp.probe import probe

    options = call.server.host.options
    token = await call.catalog.credentials.secret(credential.id)
    step = await probe(sign_in_of(credential).url, token, options.guard, options.limits)
    return FailedProbe(method=step.method, http_response=step.rejection) if step else None


def _outcome(exchange: TokenExchange) -> RefreshOutcome:
    return RefreshOutcome(status=exchange.status, http_response=exchange.rejection)


def _status_code(step: FailedProbe | None) -> int | None:
    return step.http_response.status_code if step and step.http_response else None


def _verdict(
    failed: FailedProbe | None, exchange: TokenExchange | None
) -> Literal["valid", "invalid", "unknown"]:
    """`invalid` means that only a new sign-in will help; `unknown`, that a later try may."""
    if exchange is None or exchange.status == "succeeded":
        if failed is None:
            return "valid"
        return "invalid" if _status_code(failed) in (401, 403) else "unknown"
    code = exchange.rejection.status_code if exchange.rejection else 0
    refused = 400 <= code < 500 and code not in _PASSING
    return "invalid" if refused or exchange.status == "no_refresh_token" else "unknown"
