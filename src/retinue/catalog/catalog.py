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
        self.scope = TenantScope(store.db, store.folder, limits or Limits(), now, tenant)
        self.folder_is_cache = store.storage is not None
        self.files = FileCatalog(self.scope, store.contents)
        self.skills = SkillCatalog(self.scope, store.contents)
        self.memories = MemoryCatalog(self.scope)
        self.credentials = CredentialCatalog(self.scope)
        self.vaults = Vaults(self.scope)
        self.listeners = ListenerCatalog(self.scope)
        self.callbacks = CallbackCatalog(self.scope)
        self.experts = Experts(self.scope)
        self.environments = RecordStore(self.scope, StoredEnvironment)
        self.dreams = RecordStore(self.scope, StoredDream)
        self.store_claims = RecordStore(self.scope, StoreClaim)
