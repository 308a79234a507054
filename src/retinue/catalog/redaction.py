"""Keeps secrets out of text that comes back from whatever they were given to."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from retinue.core.content import storable

_URL_PASSWORD = re.compile(
    r"""
    ( :// [^\s:/?\#"\[]*+ : )           # the user
    (?! \d{1,5} [/?\#',;)\]>] )         # not a host and its port
    (?: (?!://) [^\s@"] )++             # people leave / and # unescaped,
    (?: @ (?: (?!://) [^\s@"',?] )*+ (?=@) )*+  # and @ too
    (?=@)
    """,
    re.VERBOSE,
)
_NAMED_PASSWORD = re.compile(
    r"""((?:password|passwd|pwd)=)(?:'[^'\n]*'|"[^"\n]*"|\{[^{}\n]*\}|[^\s&;'"]+)""", re.IGNORECASE
)
_SECRET_NAME = re.compile(
    r"headers|secret|password|credential|authorization|(?:key|token)$", re.IGNORECASE
)


def mask_passwords(text: str) -> str:
    """Those of URLs, and of connection strings such as `host=db password=...`."""
    return _NAMED_PASSWORD.sub(r"\1[secret]", _URL_PASSWORD.sub(r"\1[secret]", text))


def redact(text: str, secrets: Iterable[str | None], stand_in: str = "[secret]") -> str:
    """Each is found as it is, and as JSON, a URL or Python's `repr` would have escaped it."""
    forms = {form for secret in secrets if secret for form in escaped_forms(secret)}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, stand_in)
    return text


def escaped_forms(secret: str) -> list[str]:
    quoted = json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret)
    in_urls = quote_plus(secret, errors="replace"), quote(secret, errors="replace")
    return [secret, *in_urls, *(form[1:-1] for form in quoted)]


def mask_settings(value: object) -> Any:
    """A model's settings as JSON values, less headers and whatever is named like a secret."""
    match value:
        case Mapping():
            return {
                name: "[secret]" if _SECRET_NAME.search(name) else mask_settings(item)
                for name, item in zip(map(storable, map(str, value)), value.values(), strict=True)
            }
        case list() | tuple():
            return [mask_settings(item) for item in value]
        case str():
            return mask_passwords(storable(value))
        case None | bool() | int() | float():
            return value
    return f"[{type(value).__name__}]"
