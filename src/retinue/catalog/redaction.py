"""Keeps secrets out of text that comes back from whatever they were given to."""

import json
from collections.abc import Iterable
from urllib.parse import quote_plus


def redact(text: str, secrets: Iterable[str | None], stand_in: str = "[secret]") -> str:
    """Each is found as it is, and as JSON, a form or Python's `repr` would have escaped it."""
    forms = {form for secret in secrets if secret for form in _forms(secret)}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, stand_in)
    return text


def _forms(secret: str) -> list[str]:
    quoted = json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret)
    return [secret, quote_plus(secret, errors="replace"), *(form[1:-1] for form in quoted)]
