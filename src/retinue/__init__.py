"""Durable sessions for teams of AI experts."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from retinue._public import *  # noqa: F403
else:  # The engine loads on first use, so that `retinue --help` does not wait for it.

    def __getattr__(name: str) -> object:
        with _import_module("retinue.collector").collector_paused():
            public = _import_module("retinue._public")
        if name != "__all__" and name not in public.__all__:
            raise AttributeError(f"module 'retinue' has no attribute {name!r}")
        return getattr(public, name)

    def __dir__() -> list[str]:
        return _import_module("retinue._public").__all__
