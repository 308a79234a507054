"""The limits of an app that is given none. The command line and the server have no other way."""

import os

import msgspec

from retinue.core.errors import InvalidInput
from retinue.core.limits import Limits


def default_limits() -> Limits:
    try:
        return msgspec.json.decode(os.fsencode(os.getenv("RETINUE_LIMITS") or "{}"), type=Limits)
    except msgspec.DecodeError as error:
        example = '{"model_calls_per_run": 500}'
        raise InvalidInput(f"RETINUE_LIMITS must be JSON such as {example}: {error}") from None
