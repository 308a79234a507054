"""`session.workspace`: the application's hands in a session's environment."""

from msgspec import Struct

from retinue.core.content import storable
from retinue.core.errors import InvalidInput
from retinue.core.serialisable import Serialisable
from retinue.service.tenancy import Tenancy
from retinue.service.workspaces import WorkspaceService


class CommandResult(Struct, Serialisable, frozen=True):
    """`output` is both streams, as they came. `status` is None if the command was ended.

    `notes` say what else a model would have been told, such as a timeout or a refused host.
    """

    status: int | None
    output: str
    notes: tuple[str, ...] = ()


class SessionWorkspace:
    """What a lasting shell and the file tools can reach. No model sees what is done here."""

    def __init__(self, tenancy: Tenancy, session_id: str) -> None:
        self._tenancy, self._session_id = tenancy, session_id

    async def run(self, command: str, *, timeout: float | None = None) -> CommandResult:
        """Run a bash command, in a lasting shell that is the application's own.

        It shares a sandbox with the experts that this process drives, so either can call a server
        that the other has started. `timeout` is in seconds: by default, `Limits.command_time`.
        """
        seconds = self._tenancy.wiring.options.limits.command_time if timeout is None else timeout
        if not (isinstance(seconds, int | float) and seconds > 0):
            raise InvalidInput(f"timeout must be positive seconds, not {timeout!r:.80}.")
        done = await (await self._service()).run(_text(command, "command"), seconds)
        return CommandResult(done.status, done.output, done.notes)

    async def read(self, path: str) -> bytes:
        """A file's content. Raises `NotFound`."""
        return await (await self._service()).read(_text(path, "path"))

    async def write(self, path: str, content: str | bytes) -> None:
        """Create or replace a file, whole or not at all. Missing folders are made."""
        data = content if isinstance(content, bytes) else _text(content, "content").encode()
        await (await self._service()).write(_text(path, "path"), data)

    async def _service(self) -> WorkspaceService:
        live = await self._tenancy.current(self._session_id)
        return WorkspaceService(self._tenancy.wiring.loader.access, live)


def _text(given: object, what: str) -> str:
    if not isinstance(given, str):
        raise InvalidInput(f"The {what} must be text, not {type(given).__name__}.")
    return storable(given)
