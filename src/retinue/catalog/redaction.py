"""Keeps secrets out of text that comes back from whatever they were given to."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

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


def mask_passwords(text: str) -> str:
    """Those of URLs, and of connection strings such as `host=db password=...`."""
    return _NAMED_PASSWORD.sub(r"\1[secret]", _URL_PASSWORD.sub(r"\1[secret]", text))


def redact(text: str, secrets: Iterable[str | None], stand_in: str = "[secret]") -> str:
    """Each is found as it is, and as JSON, a URL or Python's `repr` would have escaped it."""
    forms = {form for secret in secrets if secret for form in _forms(secret)}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, stand_in)
    return text


def _forms(secret: str) -> list[str]:
    quoted = json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret)
    in_urls = quote_plus(secret, errors="replace"), quote(secret, errors="replace")
    return [secret, *in_urls, *(form[1:-1] for form in quoted)]
