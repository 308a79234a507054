"""What an edge has written in the transaction of a commit. It need not look inside."""

from retinue.store import details
from retinue.store.database import Conflict as Conflict
from retinue.store.database import Statement

Write = Statement


def saving_details(session_id: str, revision: int, body: bytes) -> Write:
    """It conflicts unless what is kept beside the session is at the revision before."""
    return details.saving(session_id, revision, body)
