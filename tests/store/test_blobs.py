import pytest

from retinue import StorageError
from retinue.store.blobs import Blobs


@pytest.fixture
async def kept(tmp_path):
    blobs = Blobs(tmp_path / "files")
    name = await blobs.put("s", b"content")
    return blobs, blobs.folder_of("s") / "blobs" / name


async def failure(blobs, path):
    with pytest.raises(StorageError, match=path.name) as raised:
        await blobs.get("s", path.name)
    return raised.value.code


@pytest.mark.parametrize("left", [None, b"", b"cont", b"Content"])
async def test_a_blob_that_is_missing_or_changed_is_lost_until_it_is_restored(kept, left):
    blobs, path = kept
    path.unlink() if left is None else path.write_bytes(left)
    assert await failure(blobs, path) == "blob_lost"
    path.write_bytes(b"content")
    assert await blobs.get("s", path.name) == b"content"


async def test_a_volume_that_is_away_is_an_outage_and_no_loss(kept, tmp_path):
    (tmp_path / "files").rename(tmp_path / "away")
    assert await failure(*kept) == "storage_unavailable"
    (tmp_path / "files").mkdir()  # What a mount point looks like with nothing on it.
    assert await failure(*kept) == "storage_unavailable"
