"""One tenant's catalog. It keeps nothing in memory, so make one wherever it is needed."""

import time
from collections.abc import Callable

from retinue.catalog.credentials import Credentials
from retinue.catalog.environments import StoredEnvironment
from retinue.catalog.experts import Experts
from retinue.catalog.files import Files
from retinue.catalog.memories import Memories
from retinue.catalog.shelf import Shelf, Tenancy
from retinue.catalog.skills import Skills
from retinue.catalog.vaults import Vaults
from retinue.core.limits import Limits
from retinue.store.store import Store


class Catalog:
    def __init__(
        self,
        store: Store,
        tenant: str,
        limits: Limits | None = None,
        now: Callable[[], float] = time.time,
    ) -> None:
        self.tenancy = Tenancy(store.db, store.folder, limits or Limits(), now, tenant)
        self.files = Files(self.tenancy)
        self.skills = Skills(self.tenancy)
        self.memories = Memories(self.tenancy)
        self.credentials = Credentials(self.tenancy)
        self.vaults = Vaults(self.tenancy)
        self.experts = Experts(self.tenancy)
        self.environments = Shelf(self.tenancy, StoredEnvironment)
