"""`app.listeners`."""

from retinue.service.listeners import ListenerInfo, ListenerService, Undelivered
from retinue.service.listing import Page
from retinue.service.tenancy import Tenancy


class Listeners:
    """The listeners that any app on the database has named. An unknown name raises `NotFound`."""

    def __init__(self, tenancy: Tenancy) -> None:
        self._service = ListenerService(tenancy)
        self._catalog = self._service.catalog

    async def list(self) -> list[ListenerInfo]:
        """Each with how far behind it is."""
        return [await self._service.info(each) for each in await self._catalog.all()]

    async def list_undelivered(
        self, name: str, *, after: str | None = None, limit: int = 100
    ) -> Page[Undelivered]:
        """The events that it gave up, by session and then in order."""
        return await self._service.undelivered(await self._catalog.get(name), after, limit)

    async def resend(self, name: str, *, session_id: str | None = None) -> None:
        """Try now, and for three more days, what it gave up and what is waiting for a retry."""
        await self._service.resend(await self._catalog.get(name), session_id)

    async def delete(self, name: str) -> None:
        """Forget one that no app names any more, and all that it has not been told."""
        await self._catalog.delete((await self._catalog.get(name)).id)
