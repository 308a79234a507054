"""Asking hooks in turn, each within its time limit, and closed on failure."""

import logging
import traceback
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from retinue.core.commands import Rulings
from retinue.core.content import storable
from retinue.core.facts import HookRuled
from retinue.core.status import HookPoint
from retinue.definitions.hooks import Ask, Hook, Reject, Retry, name_of, points_of
from retinue.definitions.tools import ToolContext
from retinue.engine.clock import Clock, Expired, Expiry
from retinue.tools.user_code import call_user

log = logging.getLogger(__name__)

T = TypeVar("T")

LONGEST_REASON = 2000


class Unusable(Exception):
    """What a hook returned cannot be used. The message is stored, and so quotes no content."""


class Subject(Protocol[T]):
    """How the values at one point are shown to a hook, and taken back from it."""

    def show(self, value: T) -> tuple[object, ...]:
        """The hook's arguments, made afresh: changing them in place changes nothing."""

    def take(self, value: T, returned: Any) -> T:
        """The value as the hook has changed it. May raise `Unusable`."""


class HookChain:
    def __init__(self, hooks: Iterable[Hook], clock: Clock, seconds: float) -> None:
        self._clock = clock
        self._seconds = seconds
        self.at: dict[HookPoint, list[Hook]] = {}
        for hook in {id(hook): hook for hook in hooks}.values():
            for point in points_of(hook):
                self.at.setdefault(point, []).append(hook)
        self.streams = all(hook.streams for hook in self.at.get("after_model", ()))

    def names(self, point: HookPoint) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(name_of, self.at.get(point, ()))))

    async def ask(
        self, point: HookPoint, context: ToolContext, subject: Subject[T], value: T
    ) -> tuple[T, Rulings]:
        """The value as the hooks have left it. If one has stopped it, that ruling is the last."""
        rulings: list[HookRuled] = []
        for hook in self.at.get(point, ()):
            ruling = HookRuled(name_of(hook), point, "replaced", call_id=context.call_id or None)
            try:
                match returned := await self._call(getattr(hook, point), context, subject, value):
                    case None:
                        pass
                    case Reject():
                        return value, (*rulings, _because(ruling, "rejected", returned.reason))
                    case Retry() if point == "after_model":
                        return value, (*rulings, _because(ruling, "retry", returned.reason))
                    case Ask() if point == "before_tool":
                        rulings.append(replace(ruling, verdict="asked"))
                    case _ if (changed := subject.take(value, returned)) != value:
                        value = changed
                        rulings.append(ruling)
            except Exception as error:
                return value, (*rulings, self._failed(ruling, error))
        return value, tuple(rulings)

    async def _call(
        self, method: Callable[..., Any], context: ToolContext, subject: Subject[T], value: T
    ) -> Any:
        deadline = self._clock.now() + self._seconds
        async with Expiry(self._clock, lambda: deadline):
            return await call_user(method, context, *subject.show(value))

    def _failed(self, ruling: HookRuled, error: Exception) -> HookRuled:
        """An exception's text may quote what the hook was to remove, so it goes nowhere."""
        frames = ""
        match error:
            case Expired():
                why = f"It took longer than {self._seconds:g} s (Limits.hook_time)."
            case Unusable():
                why = str(error)
            case _:
                why = f"It raised {type(error).__name__}."
                frames = "\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip()
        log.error("The hook %s failed in %s. %s%s", ruling.hook, ruling.point, why, frames)
        return _because(ruling, "failed", why)


def expect(kind: type[T], returned: object) -> T:
    if not isinstance(returned, kind):
        raise Unusable(
            f"It returned {type(returned).__name__}. Return None, a verdict that is allowed here, "
            f"or the {kind.__name__} with changes, from its `replace`."
        )
    return returned


def _because(ruling: HookRuled, verdict: str, reason: object) -> HookRuled:
    return replace(ruling, verdict=verdict, reason=storable(str(reason))[:LONGEST_REASON])
