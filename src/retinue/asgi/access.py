"""What an app says of a caller."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from retinue.core.acceptance import accept_metadata, accept_name
from retinue.core.errors import InvalidInput
from retinue.core.limits import Limits
from retinue.service.confinement import Confinement


@dataclass(frozen=True)
class Access:
    """Who is calling, and which sessions they may touch. To them, no other session exists.

    Args:
        user: Your id for the caller. It is recorded with their answers, and quotas count by it.
        metadata: They reach the sessions that have all of these values, and each session that they
            begin gets them. They cannot set or change any metadata. Default: `{"user": user}`.
        experts: The ids of the experts and teams that they may begin sessions with. Default: all.
        may_approve: Whether they may approve calls in their sessions. They may always deny one.
        admin: They may do all that an API key may, with everyone's sessions.
    """

    user: str
    _: KW_ONLY
    metadata: Mapping[str, Any] | None = None
    experts: Collection[str] | None = None
    may_approve: bool = True
    admin: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.user, str):
            raise InvalidInput(f"user must be text, such as str(user.id), not {self.user!r:.80}.")
        accept_name(self.user, "user")
        if self.metadata is not None and not accept_metadata(self.metadata, Limits()):
            raise InvalidInput("Empty metadata would match every session. For that, admin=True.")
        if None in (self.metadata or {}).values():
            raise InvalidInput("None in metadata would put all who lack that value together.")
        if isinstance(self.experts, str) or not all(isinstance(x, str) for x in self.experts or ()):
            raise InvalidInput(f"experts must be a list of ids, not {self.experts!r:.80}.")
        if not (isinstance(self.admin, bool) and isinstance(self.may_approve, bool)):
            raise InvalidInput("admin and may_approve must each be True or False.")
        if self.admin and (self.metadata, self.experts, self.may_approve) != (None, None, True):
            raise InvalidInput("An admin has no limits. Drop metadata, experts and may_approve.")


def confinement_of(access: Access) -> Confinement | None:
    if access.admin:
        return None
    metadata = accept_metadata(access.metadata or {"user": access.user}, Limits())
    return Confinement(access.user, metadata, None, access.experts, access.may_approve)
