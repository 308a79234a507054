"""The app's own accounts, of which Retinue knows nothing. Yours take their place."""

import hashlib
import hmac
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field

routes = APIRouter()

SCHEMA = """
CREATE TABLE IF NOT EXISTS users (name TEXT PRIMARY KEY, salt BLOB, hash BLOB);
CREATE TABLE IF NOT EXISTS sign_ins (token TEXT PRIMARY KEY, name TEXT);
"""


class Credentials(BaseModel):
    name: Annotated[str, Field(pattern=r"^\w{1,40}$")]
    password: Annotated[str, Field(min_length=8, max_length=200)]


@contextmanager
def database() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(os.environ.get("USERS_DB", "users.db"))) as db, db:
        db.executescript(SCHEMA)
        yield db


def hashed(password: str, salt: bytes) -> bytes:
    return hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=1)


@routes.get("/me")
def signed_in(request: Request) -> str | None:
    with database() as db:
        token = request.cookies.get("token")
        row = db.execute("SELECT name FROM sign_ins WHERE token = ?", [token]).fetchone()
    return row and row[0]


@routes.post("/me")
def sign_in(given: Credentials, response: Response) -> str:
    """A name that is new gets an account."""
    name, salt, token = given.name, secrets.token_bytes(16), secrets.token_urlsafe()
    with database() as db:
        new = name, salt, hashed(given.password, salt)
        db.execute("INSERT OR IGNORE INTO users VALUES (?, ?, ?)", new)
        salt, hash = db.execute("SELECT salt, hash FROM users WHERE name = ?", [name]).fetchone()
        if not hmac.compare_digest(hash, hashed(given.password, salt)):
            raise HTTPException(401, "That name has another password.")
        db.execute("INSERT INTO sign_ins VALUES (?, ?)", [token, name])
    response.set_cookie("token", token, httponly=True, samesite="lax")
    return name


@routes.delete("/me")
def sign_out(request: Request) -> None:
    with database() as db:
        db.execute("DELETE FROM sign_ins WHERE token = ?", [request.cookies.get("token")])
