"""Where one task's notifications go, and posting them."""

from contextlib import suppress

from a2a import types as a2a
from a2a.utils.constants import A2A_JSON_MEDIA_TYPE
from google.protobuf.json_format import MessageToJson, Parse

from retinue.catalog.callbacks import Callback
from retinue.core.acceptance import accept_name
from retinue.core.errors import InvalidInput, NotFound
from retinue.protocols.a2a.tasks import TurnTask
from retinue.server.context import Call
from retinue.service.session import SessionService
from retinue.service.tenancy import Tenancy
from retinue.threads import to_thread

Config = a2a.TaskPushNotificationConfig

LONGEST = 8192  # bytes, of one config
TIMEOUT = 5  # seconds, so that one silent receiver leaves time for the others


class NotAccepted(Exception):
    """Its message never holds the URL, which may be a secret."""


async def accept_config(call: Call, config: Config) -> Config:
    """It then has an id."""
    if call.confinement:
        raise a2a.PushNotificationNotSupportedError("You may not have this server post to a URL.")
    config.id = accept_name(config.id or "default", "id of a push config")
    if config.ByteSize() > LONGEST:
        raise InvalidInput(f"A push config may be {LONGEST:,} bytes.")
    if not all(v.isascii() and v.isprintable() for v in _headers(config).values()):
        raise InvalidInput("A push config's token and credentials must be printable ASCII.")
    await call.server.host.options.guard.check(config.url)
    return config


class PushConfigs:
    def __init__(self, tenancy: Tenancy, session: SessionService, request_id: str) -> None:
        self._tenancy, self._session = tenancy, session
        self._catalog = tenancy.inputs.catalog.callbacks
        self._turn = session.id, request_id

    async def set(self, accepted: Config) -> None:
        await self._catalog.set(*self._turn, accepted.id, MessageToJson(accepted))

    async def shown(self, task_id: str) -> list[Config]:
        """Without their tokens and credentials."""
        configs = [await self._config(each) for each in await self._catalog.of_turn(*self._turn)]
        return [Config(id=config.id, task_id=task_id, url=config.url) for config in configs]

    async def delete(self, id: str) -> None:
        for callback in await self._catalog.of_turn(*self._turn):
            if callback.name == id:
                await self._catalog.delete(callback)

    async def post(self, turn_id: str) -> None:
        """The task as it now stands, if it has ended or needs input, to each that lacks that."""
        if not (callbacks := await self._catalog.of_turn(*self._turn)):
            return
        task, faults = await TurnTask.read(self._tenancy, self._session, turn_id), []
        if not (news := "ended" if task.end else " ".join(ticket.id for ticket in task.tickets)):
            return
        body = MessageToJson(a2a.StreamResponse(task=await task.whole()), indent=None)
        for callback in (each for each in callbacks if each.told != news):
            try:
                with suppress(NotFound):  # It was deleted meanwhile.
                    await self._send(await self._config(callback), body)
                    if task.end:
                        await self._catalog.delete(callback)
                    else:
                        await self._catalog.mark_told(callback, news)
            except Exception as error:
                faults.append(error)
        if faults:
            raise faults[0]

    async def _send(self, config: Config, body: str) -> None:
        guard = self._tenancy.wiring.options.guard
        client = await to_thread(lambda: guard.client(timeout=TIMEOUT))  # It reads certificates.
        posting = client.stream("POST", config.url, content=body, headers=_headers(config))
        async with client, posting as response:
            if not response.is_success:
                raise NotAccepted(f"The receiver answered {response.status_code}.")

    async def _config(self, callback: Callback) -> Config:
        return Parse(await self._catalog.target(callback), Config())


def _headers(config: Config) -> dict[str, str]:
    auth = config.authentication
    headers = {
        "content-type": A2A_JSON_MEDIA_TYPE,
        "x-a2a-notification-token": config.token.strip(),
        "authorization": auth.credentials and f"{auth.scheme} {auth.credentials}".strip(),
    }
    return {name: value for name, value in headers.items() if value}
