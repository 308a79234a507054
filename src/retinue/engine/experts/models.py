"""The models that an expert may ask, each with its runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from retinue.core.budget import Price
from retinue.core.step import Runtime, Traits


@dataclass(frozen=True)
class LoadedModel:
    """`price` and `window` are what the expert says of its own model, in place of the listed."""

    runtime: Runtime
    settings: Mapping[str, Any]
    price: Price | None = None
    window: int | None = None

    async def traits(self) -> Traits:
        listed = await self.runtime.traits()
        window = None if self.runtime.stateful else self.window or listed.window
        return Traits(window, listed.priced or bool(self.price), self.price or listed.price)


def by_label(models: Sequence[LoadedModel]) -> dict[str, LoadedModel]:
    """Two of one name, such as the same model in two regions, are told apart by their places."""
    labelled: dict[str, LoadedModel] = {}
    for place, model in enumerate(models, 1):
        name = model.runtime.name
        labelled[f"{name}#{place}" if name in labelled else name] = model
    return labelled
