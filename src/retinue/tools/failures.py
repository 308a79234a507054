"""What a model is told of an exception in a user's code."""

from retinue.catalog.credentials import secrets_of
from retinue.catalog.redaction import redact
from retinue.threads import to_tool_thread
from retinue.tools.offer import Site
from retinue.tools.user_code import describe

_SHORTEST_SECRET = 4  # Anything shorter occurs in most texts by chance.


async def explain_failure(error: BaseException, site: Site) -> str:
    """`describe`, less the tenant's stored credentials too. May raise `StorageError`."""
    stored = await secrets_of(site.tenant, site.store.db, site.store.folder)
    secrets = [secret for secret in stored if len(secret) >= _SHORTEST_SECRET]
    text = describe(error)
    return await to_tool_thread(redact, text, secrets) if secrets else text
