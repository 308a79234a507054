"""The model runtime. Nothing here loads pydantic-ai, which takes seconds, until it is needed."""

import asyncio
from collections import deque
from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from retinue.collector import collector_paused
from retinue.core.step import REJECTED, Fault, Host, Reply, ToolSpec, Traits, TranscriptView
from retinue.threads import to_thread

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from retinue.runtimes.model.client import Client, Offer

_OFFERS_KEPT = 8  # Sessions of one expert may differ in their tools, and a summary has none.


class ModelRuntime:
    """Answers with a model, named as `provider:model` or given as a pydantic-ai `Model`.

    It keeps nothing about a conversation, so one serves any number of sessions at once.
    """

    kind = "model"
    steerable = True
    stateful = False

    def __init__(
        self, model: "str | Model | ModelConnection", settings: Mapping[str, Any] | None = None
    ) -> None:
        self._connection = model if isinstance(model, ModelConnection) else ModelConnection(model)
        self._settings = dict(settings or {})
        self._offers: deque[Offer] = deque(maxlen=_OFFERS_KEPT)
        self._schema_refused = False

    @property
    def name(self) -> str:
        return self._connection.name

    async def check(self) -> Fault | None:
        """What is wrong with the model's name or key, as far as is known without a request."""
        client = await self._connection.client()
        return client if isinstance(client, Fault) else None

    async def traits(self) -> Traits:
        client = await self._connection.client()
        return Traits() if isinstance(client, Fault) else client.traits

    async def step(self, transcript: TranscriptView, host: Host) -> Reply | Fault:
        client = await self._connection.client()
        if isinstance(client, Fault):
            return client
        ask = partial(client.request, transcript, host, self._offer(client, tuple(host.tools)))
        schema = None if self._schema_refused else host.output_schema
        if schema is None or not client.can_enforce(schema, beside_tools=bool(host.tools)):
            return await ask(None)
        first = await ask(schema)
        if isinstance(first, Reply) or first.code not in (REJECTED, "model_misconfigured"):
            return first
        # No list says which schemas a server takes. The instructions alone work on every one.
        second = await ask(None)
        self._schema_refused = isinstance(second, Reply)
        return replace(second, usage=first.usage + second.usage)

    def _offer(self, client: "Client", specs: tuple[ToolSpec, ...]) -> "Offer":
        for offer in self._offers:
            if offer.client is client and offer.tools.specs == specs:
                return offer
        self._offers.appendleft(client.offer(specs, self._settings))
        return self._offers[0]

    async def aclose(self) -> None:
        await self._connection.aclose()


class ModelConnection:
    """A model's client, loaded on first use. Runtimes that differ only in settings share one."""

    def __init__(self, model: "str | Model") -> None:
        self._model = model
        self._client: Client | None = None
        self._loading: asyncio.Future[Client | Fault] | None = None

    @cached_property
    def name(self) -> str:
        return self._model if isinstance(self._model, str) else self._model.model_id

    async def client(self) -> "Client | Fault":
        return self._client or await self._load()

    async def aclose(self) -> None:
        if self._loading is not None:
            await self._load()
        client, self._client = self._client, None
        if client is not None:
            await client.aclose()

    async def _load(self) -> "Client | Fault":
        """Sessions share one load, which outlives any of them. A failed one is tried again."""
        if self._loading is None:
            self._loading = asyncio.ensure_future(to_thread(self._connect))
        loading = self._loading
        loaded = await asyncio.shield(loading)
        if self._loading is loading:
            self._loading = None
            self._client = None if isinstance(loaded, Fault) else loaded
        return loaded

    def _connect(self) -> "Client | Fault":
        with collector_paused():
            from retinue.runtimes.model.client import Client
            from retinue.runtimes.model.faults import misconfigured

            try:
                return Client(self._model)
            except Exception as error:  # Each provider's SDK has its own type for a missing key.
                return misconfigured(self.name, error)
