"""A command's output, in bounded memory."""


class Output:
    """Keeps the start and the end, `limit` bytes in all."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2 + 1
        self._head, self._tail = bytearray(), bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = max(0, len(self._tail) - self._half)
        del self._tail[:excess]
        self._dropped += excess

    def __bytes__(self) -> bytes:
        gap = f"\n[{self._dropped:,} bytes were left out here.]\n" if self._dropped else ""
        return bytes(self._head + gap.encode() + self._tail)
