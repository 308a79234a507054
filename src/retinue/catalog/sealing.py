"""Encrypts secrets under keys that are kept outside the database."""

import base64
import hmac
import os
import secrets
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from retinue.core.errors import InvalidInput, Refused
from retinue.store.storage.folder import sync_folder

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet

KEY_VARIABLE = "RETINUE_SECRET_KEY"
KEY_FILE = "secret.key"
SHORTEST_KEY = 32


def seal(folder: Path, secret: str) -> bytes:
    return _cipher(folder).encrypt(secret.encode())


def unseal(folder: Path, sealed: bytes, name: str) -> str:
    from cryptography.fernet import InvalidToken

    try:
        return _cipher(folder).decrypt(bytes(sealed)).decode()
    except InvalidToken:
        raise Refused(
            f"The credential {name} was encrypted under a key that is not in {KEY_VARIABLE} or "
            f"{KEY_FILE}. Bring that key back, or give the credential a new secret.",
            code="resource_denied",
        ) from None


def unseal_all(folder: Path, sealed: Iterable[bytes]) -> list[str]:
    """Those whose key is at hand."""
    from cryptography.fernet import InvalidToken

    cipher, opened = _cipher(folder), []
    for each in sealed:
        with suppress(InvalidToken):
            opened.append(cipher.decrypt(bytes(each)).decode())
    return opened


def keyed_digests(folder: Path, data: bytes) -> list[str]:
    """One for each key, the one that encrypts first."""
    return [hmac.digest(b"digest" + key, data, "sha256").hex() for key in _keys(folder)]


def require_key_variable(former: Path | None = None) -> None:
    """Processes that share no folder share no key file. `former` is a folder that they leave."""
    keys = os.environ.get(KEY_VARIABLE, "").replace(",", " ").split()
    if former and (file := former / KEY_FILE).exists():
        if not set(file.read_text(encoding="utf-8-sig").split()) <= set(keys):
            raise InvalidInput(
                f"Secrets may be encrypted under the key in {file}, which storage does not keep. "
                f"Add it to {KEY_VARIABLE}, here and in every process, after a comma."
            )
    elif not keys:
        raise InvalidInput(
            f"With storage, every process needs the same {KEY_VARIABLE}. "
            "Make one with `openssl rand -hex 32`."
        )


def _cipher(folder: Path) -> "MultiFernet":
    """The first key encrypts, and any decrypts. The variable's keys come before the file's."""
    from cryptography.fernet import Fernet, MultiFernet

    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in _keys(folder)])


def _keys(folder: Path) -> list[bytes]:
    keys = os.environ.get(KEY_VARIABLE, "").replace(",", " ").split()
    path = folder / KEY_FILE
    if not keys and not path.exists():
        _make_key(path)
    with suppress(FileNotFoundError):
        keys += path.read_text(encoding="utf-8-sig").split()
    if not keys or min(map(len, keys)) < SHORTEST_KEY:
        raise InvalidInput(
            f"Each key in {KEY_VARIABLE} and {KEY_FILE} needs {SHORTEST_KEY} random characters or "
            "more. Make one with `openssl rand -hex 32`."
        )
    return [sha256(os.fsencode(key)).digest() for key in keys]


def _make_key(path: Path) -> None:
    """Only its owner can read it. Of processes that race, one wins, and all use its key."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        print(secrets.token_hex(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
    sync_folder(path.parent)
