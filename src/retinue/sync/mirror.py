"""Blocking counterparts of async classes, which take their signatures and docs from those."""

from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from functools import wraps
from typing import Any, ClassVar, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from retinue.sync.loop import Loop, not_open

P = ParamSpec("P")
R = TypeVar("R")


class Mirror:
    """Declare one as `class Session(Mirror, of=AsyncSession)`."""

    _counterparts: ClassVar[dict[type, type["Mirror"]]] = {}
    _mirrored: Any
    _loop: Loop | None = None

    def __init_subclass__(cls, *, of: type | None = None) -> None:
        super().__init_subclass__()
        if of is not None:
            Mirror._counterparts[of] = cls

    def __repr__(self) -> str:
        return repr(self._mirrored)

    def _call(self, method: Callable[..., Awaitable[Any]], /, *args: Any, **kwargs: Any) -> Any:
        return self._wait(lambda: method(self._mirrored, *args, **kwargs))

    def _wait(self, work: Callable[[], Awaitable[Any]]) -> Any:
        if (loop := self._loop) is None:
            raise not_open()
        return self._outward(loop.call(work))

    def _outward(self, value: Any) -> Any:
        if type(value) is list:
            return [self._outward(item) for item in value]
        if (counterpart := self._counterparts.get(type(value))) is None:
            return value
        mirror = counterpart.__new__(counterpart)
        mirror._mirrored, mirror._loop = value, self._loop
        return mirror


class Attribute(Generic[R]):
    """An attribute or a property, which reads without waiting."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, mirror: None, owner: type) -> Self: ...
    @overload
    def __get__(self, mirror: Mirror, owner: type) -> R: ...
    def __get__(self, mirror: Mirror | None, owner: type) -> Any:
        return self if mirror is None else mirror._outward(getattr(mirror._mirrored, self._name))


def blocking(
    method: Callable[Concatenate[Any, P], Awaitable[R]],
) -> Callable[Concatenate[Any, P], R]:
    @wraps(method)
    def call(self: Mirror, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(method, *args, **kwargs)

    return call


def iterating(
    method: Callable[Concatenate[Any, P], AsyncIterator[R]],
) -> Callable[Concatenate[Any, P], Generator[R, None, None]]:
    @wraps(method)
    def iterate(self: Mirror, /, *args: Any, **kwargs: Any) -> Generator[R, None, None]:
        # The loop closes an async generator once nothing refers to it, so leaving early is safe.
        items, end = method(self._mirrored, *args, **kwargs), object()
        while (item := self._wait(lambda: anext(items, end))) is not end:
            yield item

    return iterate
