"""One tenant's catalog. It keeps nothing in memory, so make one wherever it is needed."""

import time
from collections.abc import Callable

from retinue.catalog.callbacks import CallbackCatalog
from retinue.catalog.credentials import CredentialCatalog
from retinue.catalog.dreams import StoreClaim, StoredDream
from retinue.catalog.environments import StoredEnvironment
from retinue.catalog.experts import Experts
from retinue.catalog.files import FileCatalog
from retinue.catalog.listeners import ListenerCatalog
from retinue.catalog.memories import MemoryCatalog
from retinue.catalog.records import RecordStore, TenantScope
from retinue.catalog.skills import SkillCatalog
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
        self.tenancy = TenantScope(store.db, store.folder, limits or Limits(), now, tenant)
        self.folder_is_cache = store.storage is not None
        self.files = FileCatalog(self.tenancy, store.contents)
        self.skills = SkillCatalog(self.tenancy, store.contents)
        self.memories = MemoryCatalog(self.tenancy)
        self.credentials = CredentialCatalog(self.tenancy)
        self.vaults = Vaults(self.tenancy)
        self.listeners = ListenerCatalog(self.tenancy)
        self.callbacks = CallbackCatalog(self.tenancy)
        self.experts = Experts(self.tenancy)
        self.environments = RecordStore(self.tenancy, StoredEnvironment)
        self.dreams = RecordStore(self.tenancy, StoredDream)
        self.store_claims = RecordStore(self.tenancy, StoreClaim)
