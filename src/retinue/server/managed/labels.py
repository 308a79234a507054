"""The names that people give to skills, memory stores, vaults and credentials."""

import unicodedata
from typing import Annotated

from pydantic import AfterValidator, StringConstraints


def _one_line(text: str) -> str:
    if not text.strip() or any(unicodedata.category(c) in ("Cc", "Zl", "Zp") for c in text):
        raise ValueError("Give one line of text, without control characters")
    return text


Label = Annotated[str, StringConstraints(min_length=1, max_length=255), AfterValidator(_one_line)]
