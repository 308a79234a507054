import pytest

from retinue import InvalidInput, NotFound, Refused
from tests.workspace.bench import data_folder


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("RETINUE_SECRET_KEY", raising=False)


async def test_a_secret_is_stored_encrypted_under_a_private_key_file(app, catalog):
    credential = await app.credentials.add("git", "swordfish\n")
    assert await catalog.credentials.secret(credential.id) == "swordfish"
    rows = await catalog.scope.db.read("SELECT * FROM secrets, records")
    assert len(rows) == 1
    assert "swordfish" not in repr((rows, credential))
    assert (data_folder(app) / "secret.key").stat().st_mode & 0o777 == 0o600


async def test_a_secret_is_rotated_and_revoked_under_one_id(app, catalog):
    id = (await app.credentials.add("git", "one", exist_ok=True)).id
    await app.credentials.rotate(id, "two")
    assert await catalog.credentials.secret(id) == "two"
    assert (await app.credentials.add("git", "three", exist_ok=True)).id == id
    assert await catalog.credentials.secret(id) == "three"

    await app.credentials.revoke(id)
    assert await catalog.scope.db.read("SELECT * FROM secrets") == []
    for use in (catalog.credentials.secret(id), app.credentials.rotate(id, "four")):
        with pytest.raises(Refused, match=r"git .* was revoked"):
            await use
    await app.credentials.delete(id)
    with pytest.raises(NotFound):
        await catalog.credentials.secret(id)


async def test_the_key_is_rotated_by_reencrypting(app, catalog, monkeypatch):
    old, new = "a" * 32, "b" * 32
    monkeypatch.setenv("RETINUE_SECRET_KEY", old)
    id = (await app.credentials.add("git", "swordfish")).id
    assert not (data_folder(app) / "secret.key").exists()

    monkeypatch.setenv("RETINUE_SECRET_KEY", new)
    with pytest.raises(Refused, match="Bring that key back"):
        await catalog.credentials.secret(id)
    monkeypatch.setenv("RETINUE_SECRET_KEY", f"{new},{old}")
    assert await app.credentials.reencrypt() == 1
    monkeypatch.setenv("RETINUE_SECRET_KEY", new)
    assert await catalog.credentials.secret(id) == "swordfish"

    monkeypatch.setenv("RETINUE_SECRET_KEY", "short")
    with pytest.raises(InvalidInput, match="32 random characters"):
        await app.credentials.add("git", "swordfish")
