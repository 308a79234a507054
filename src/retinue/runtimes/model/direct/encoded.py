"""A history as the bytes of a request, in which each message is encoded once."""

from collections.abc import Sequence

import msgspec
from pydantic_ai import messages as ai

from retinue.runtimes.model.direct.format import Item, Unusual, Writer, expect

_encoder = msgspec.json.Encoder()


class EncodedHistory:
    """For one history, in which only the last message may yet change."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._settled = bytearray()  # each item, and a comma after it
        self._count = 0  # how many messages that is
        self._unusual = False

    def of(self, messages: Sequence[ai.ModelMessage]) -> tuple[bytearray, bytes]:
        """Two pieces, which make the items of a JSON array. Raises `Unusual`."""
        if self._unusual or not (messages and isinstance(messages[-1], ai.ModelRequest)):
            raise Unusual
        if len(messages) > self._count + 1:
            try:
                self._settle(messages[self._count : -1])
            except Unusual:
                self._unusual, self._settled = True, bytearray()
                raise
        return self._settled, _joined(list(self._writer.request(messages[-1])))

    def _settle(self, messages: Sequence[ai.ModelMessage]) -> None:
        writer = self._writer
        items: list[Item] = []
        for each in messages:
            if each.kind == "request":
                items += writer.request(each)
            else:
                # They bear on the rest of a request, as when stale thinking has been dropped.
                expect(not each.provider_details)
                items += writer.response(each)
        if items:
            self._settled += _joined(items) + b","
        self._count += len(messages)


def _joined(items: list[Item]) -> bytes:
    try:
        return _encoder.encode(items)[1:-1]
    except UnicodeEncodeError:  # half of a surrogate pair
        raise Unusual from None
