"""pydantic-ai's preparation of a history, without going over all of it for every request.

`Model.prepare_messages` rewrites what a provider would refuse or misread, such as text that looks
like a system tag. Most histories hold nothing of the kind, and finding that out again would be a
third of a long request's cost.
"""

from operator import is_

from pydantic_ai.messages import ModelMessage
from pydantic_ai.models import Model

# Whether a message needs rewriting depends on its neighbours, and the last one may have grown.
_OVERLAP = 4


class Preparation:
    """For one history, which only grows."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._standard = type(model).prepare_messages is Model.prepare_messages
        self._untouched = 0  # how many messages are known to need no rewriting

    def of(self, messages: list[ModelMessage]) -> list[ModelMessage]:
        """Once anything has been rewritten, every request prepares the whole."""
        if not self._standard:  # A model's own way may depend on anything, such as the length.
            return self._model.prepare_messages(messages)
        start = self._untouched - _OVERLAP
        if start > 0 and _same(self._prepare(recent := [messages[0], *messages[start:]]), recent):
            prepared = messages
        else:
            prepared = self._prepare(messages)
        self._untouched = len(messages) if _same(prepared, messages) else 0
        return prepared

    def _prepare(self, messages: list[ModelMessage]) -> list[ModelMessage]:
        return self._model.prepare_messages(messages.copy())


def _same(these: list[ModelMessage], those: list[ModelMessage]) -> bool:
    return these is those or (len(these) == len(those) and all(map(is_, these, those)))
