"""A scripted model provider on loopback, which streams and refuses as the real ones do.

    provider.script(Call("add", {"a": 1}), Status(529), "The sum is 1.")   # one per request
    provider.script(lambda request: request.results[0] if request.results else Call("add"))

An answer is text, a `Call`, a `Think`, a list or `Stream` of those, `Events`, or a `Status`.
Name the model `MODELS[format]`, with `provider.env` in the environment.
"""

from tests.support.provider.script import Call, Events, Request, Status, Stream, Think
from tests.support.provider.server import KEY, MODELS, Provider

__all__ = ["KEY", "MODELS", "Call", "Events", "Provider", "Request", "Status", "Stream", "Think"]
