"""Showing a model a long output one page at a time. Offsets count bytes of UTF-8."""

READ_OUTPUT = "read_output"


def page(text: str, output_id: str, size: int, offset: int = 0) -> str:
    """About `size` bytes from `offset` on, cut between characters, and how to read the rest."""
    data = text.encode()
    start = _boundary(data, offset)
    end = _boundary(data, start + max(size, 4))
    shown = data[start:end].decode()
    if end == len(data):
        return shown
    return (
        f"{shown}\n[Bytes {start} to {end} of {len(data)}. "
        f'For more, call {READ_OUTPUT}(id="{output_id}", offset={end}).]'
    )


def _boundary(data: bytes, index: int) -> int:
    if index >= len(data):
        return len(data)
    while data[index] & 0xC0 == 0x80:
        index -= 1
    return index
