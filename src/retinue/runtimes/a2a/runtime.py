"""The A2A runtime. Nothing here loads the protocol's package, which is slow, until a step does."""

from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec

from retinue.core.errors import DefinitionError, needs_extra
from retinue.core.step import Fault, Host, Reply, Traits, TranscriptView
from retinue.runtimes.a2a.address import Address
from retinue.threads import to_thread


class A2A:
    """A remote agent as an expert: `Expert("travel", runtime=A2A("https://travel.example"))`.

    Its task's id is stored, so a restart follows the task and does not send it again.

    Args:
        url: The address of its card, with or without `/.well-known/agent-card.json`.
        headers: Sent with every request, such as its key. They are never stored.
    """

    kind = "a2a"
    steerable = False
    stateful = True
    remote = True

    def __init__(self, url: str, *, headers: Mapping[str, str] | None = None) -> None:
        self._address = Address.checked(url, {} if headers is None else headers)
        if find_spec("a2a") is None:
            raise DefinitionError(needs_extra("A2A", "a2a"), code="extra_missing")

    @property
    def name(self) -> str:
        return self._address.name

    async def traits(self) -> Traits:
        return Traits(priced=False)

    async def step(self, transcript: TranscriptView, host: Host) -> Reply | Fault:
        await to_thread(import_module, "retinue.runtimes.a2a.step")
        from retinue.runtimes.a2a.step import take_step

        return await take_step(self._address, transcript.messages, host)

    async def aclose(self) -> None:
        """There is nothing to close: a connection lasts for one step."""

    def __repr__(self) -> str:
        return f"A2A({self._address.url!r})"
