"""An app's arguments, checked."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_args

from retinue.core.errors import DefinitionError, InvalidInput
from retinue.core.limits import Limits
from retinue.core.status import RestartPolicy
from retinue.definitions.expert import Expert, check_model
from retinue.definitions.hooks import Hook, check_hooks
from retinue.definitions.listeners import Listener, Webhook, check_listeners
from retinue.definitions.model_limit import ModelLimit
from retinue.definitions.team import Team, check_definition
from retinue.definitions.workspace_tools import Search
from retinue.engine.clock import Clock

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from retinue.workspace.addresses import AddressGuard


def accept_retention(given: timedelta | None) -> float | None:
    """In seconds. A bare number is refused, since days taken for seconds would cost the data."""
    if given is None:
        return None
    if not isinstance(given, timedelta) or given <= timedelta(0):
        raise InvalidInput(
            f"retention must be a positive timedelta such as timedelta(days=30), not {given!r:.80}."
        )
    return given.total_seconds()


@dataclass(frozen=True, kw_only=True)
class Options:
    database: str | os.PathLike[str]
    experts: Sequence[Expert | Team]
    model: "str | Model | None"
    deps: Any
    on_restart: RestartPolicy
    drive: bool
    drain_timeout: float
    allow_addresses: Sequence[str]
    limits: Limits
    clock: Clock
    heartbeat_timeout: float
    folder: str | os.PathLike[str] | None
    storage: str | None
    hooks: Sequence[Hook]
    retention: timedelta | None
    model_limits: Mapping[str, ModelLimit]
    listeners: Sequence[Listener | Webhook]
    search: Search | None

    def __post_init__(self) -> None:
        if not isinstance(self.database, str | os.PathLike):
            raise InvalidInput(f"The database must be a path or a URL, not {self.database!r:.80}.")
        if self.on_restart not in get_args(RestartPolicy):
            raise InvalidInput(
                f'on_restart must be "interrupt" or "continue", not {self.on_restart!r:.80}.'
            )
        if not (isinstance(self.drain_timeout, int | float) and self.drain_timeout >= 0):
            raise InvalidInput(f"drain_timeout must be seconds, not {self.drain_timeout!r:.80}.")
        timeout = self.heartbeat_timeout
        if not (isinstance(timeout, int | float) and 1 <= timeout <= 3600):
            raise InvalidInput(f"heartbeat_timeout must be 1 to 3600 seconds, not {timeout!r:.80}.")
        if not isinstance(self.folder, str | os.PathLike | None):
            raise InvalidInput(f"folder must be a path, not {self.folder!r:.80}.")
        if not isinstance(self.storage, str | None):
            raise InvalidInput(f"storage must be a URL, not {self.storage!r:.80}.")
        if not isinstance(self.limits, Limits):
            raise InvalidInput(f"limits must be a Limits(...), not {self.limits!r:.80}.")
        if isinstance(self.clock, type) or not hasattr(self.clock, "call_at"):
            raise InvalidInput(f"clock must be such as ManualClock(), not {self.clock!r:.80}.")
        search = self.search
        if not (
            search is None or callable(search) or re.match(r"https?://[^/\s]+\S*$", str(search))
        ):
            raise InvalidInput("search must be a function, or the http(s):// address of a SearXNG.")
        accept_retention(self.retention)
        check_listeners(self.listeners)
        check_model("App", self.model)
        object.__setattr__(self, "hooks", check_hooks("App", self.hooks))
        if not isinstance(self.experts, list | tuple):
            raise DefinitionError("experts must be a list of experts and teams.")
        by_id: dict[str, Expert | Team] = {}
        for expert in map(check_definition, self.experts):
            if by_id.setdefault(expert.id, expert) is not expert:
                raise DefinitionError(f"Two of the app's experts have the id {expert.id!r}.")
        if self.allow_addresses:
            _ = self.guard  # It refuses a mistaken entry.

    @cached_property
    def guard(self) -> "AddressGuard":
        from retinue.workspace.addresses import AddressGuard

        return AddressGuard(self.allow_addresses)
