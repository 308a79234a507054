"""`--budget`."""

import re
from decimal import Decimal

from retinue import Budget, InvalidInput

_NUMBER = r"(\d{1,15}(?:\.\d+)?|\.\d+)"
_SCALES = {"": 1, "k": 10**3, "m": 10**6}


def read_budget(text: str) -> Budget | None:
    given = text.strip().lower()
    if given == "none":
        return None
    if dollars := re.fullmatch(rf"\$?{_NUMBER}(?: ?usd)?", given):
        return Budget(usd=float(dollars[1]))
    if tokens := re.fullmatch(rf"{_NUMBER}([km]?)[ -]?tokens", given):
        return Budget(tokens=int(Decimal(tokens[1]) * _SCALES[tokens[2]]))
    raise InvalidInput(
        f"{text!r:.80} is not a budget. Give dollars, as in 2.50, or tokens, as in 200k-tokens."
    )
