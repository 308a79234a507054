"""What a model is told of an exception in a user's code."""

from retinue.catalog.redaction import redact
from retinue.catalog.secrets import all_secrets
from retinue.threads import to_tool_thread
from retinue.tools.bound import RunContext
from retinue.tools.user_code import describe

_SHORTEST_SECRET = 4  # Anything shorter occurs in most texts by chance.


async def explain_failure(error: BaseException, context: RunContext) -> str:
    """`describe`, less the tenant's stored credentials too. May raise `StorageError`."""
    stored = await all_secrets(context.tenant, context.store.db, context.store.folder)
    secrets = [secret for secret in stored if len(secret) >= _SHORTEST_SECRET]
    text = describe(error)
    return await to_tool_thread(redact, text, secrets) if secrets else text
