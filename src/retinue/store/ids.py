"""New ids."""

import os

_DIGITS = b"0123456789abcdefghjkmnpqrstvwxyz" * 8


def new_id(prefix: str, length: int = 12) -> str:
    """Five random bits a character: 12 of them are plenty within a session, 24 anywhere."""
    return f"{prefix}_{os.urandom(length).translate(_DIGITS).decode()}"
