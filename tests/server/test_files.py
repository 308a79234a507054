import hashlib
import threading
from datetime import timedelta
from pathlib import Path

import anthropic
import psutil
import pytest

from retinue.app.edge import wiring_of
from retinue.catalog.catalog import Catalog
from tests.server.flows import TOOLSET, calling, exchange, new_agent, new_session
from tests.support.provider import Call

MULTIPART = {"content-type": "multipart/form-data; boundary=b"}


def part(disposition, content="x", *headers):
    lines = ["--b", f"Content-Disposition: form-data; {disposition}", *headers, "", content, ""]
    return "\r\n".join(lines)


FILE, END = part('name="file"; filename="a.txt"'), "--b--\r\n"


def test_a_file_comes_back_as_it_went_in(client):
    files, content = client.beta.files, bytes(range(256)) * 9000 + b"\r\n--"
    file = files.upload(file=("résumé 100%.pdf", content))
    assert (file.filename, file.mime_type) == ("résumé 100%.pdf", "application/pdf")
    assert (file.size_bytes, file.expires_at, file.scope) == (len(content), None, None)
    assert files.retrieve_metadata(file.id) == file
    assert files.download(file.id).read() == content
    assert files.delete(file.id).id == file.id
    for act in (files.retrieve_metadata, files.download, files.delete):
        with pytest.raises(anthropic.NotFoundError):
            act(file.id)


def test_only_the_last_part_of_a_name_is_kept(client):
    def name(*file):
        return client.beta.files.upload(file=file).filename

    assert name("../../etc/a.txt", b"") == name("C:\\Users\\me\\a.txt", b"") == "a.txt"
    assert name("", b"x", "image/png") == name(None, b"x", "image/png") == "unnamed.png"
    assert name("..", b"x") == "unnamed"


def test_a_browser_saves_a_download_and_does_not_run_it(client):
    file = client.beta.files.upload(file=("né.html", b"<script>", "text/html"))
    headers = client.beta.files.download(file.id).headers
    assert headers["content-type"] == "text/html"
    assert headers["content-disposition"] == "attachment; filename*=UTF-8''n%C3%A9.html"
    assert headers["x-content-type-options"] == "nosniff"
    assert headers["content-security-policy"] == "sandbox"


def test_files_are_listed_by_page_or_by_id(client):
    files = client.beta.files
    ids = [files.upload(file=(f"{n}.txt", b"x")).id for n in range(5)]
    first = files.list(limit=2)
    assert len(first.data) == 2
    assert first.next_page.startswith("page_")
    assert [file.id for file in first] == ids[::-1]
    assert [file.id for file in files.list(ids=[ids[1], "file_gone", ids[3]])] == [ids[3], ids[1]]
    too_many = [str(n) for n in range(101)]
    for query in ({"ids": ids, "limit": 5}, {"ids": too_many}, {"page": "x"}, {"limit": 1001}):
        with pytest.raises(anthropic.BadRequestError):
            files.list(**query)


def test_an_expired_file_is_gone_and_so_are_its_bytes(server):
    async def add_stale(app):
        files = Catalog(wiring_of(app).store, "expiring", now=lambda: 0).files
        return files.path((await files.add(b"old", expires_in=3600)).id)

    files = server.client(server.new_key("expiring")).beta.files
    fresh = files.upload(file=("a", b"x"), expires_in_seconds=3600)
    assert abs(fresh.expires_at - fresh.created_at - timedelta(hours=1)) < timedelta(seconds=1)
    stale = server.with_app(add_stale)
    with pytest.raises(anthropic.NotFoundError, match="expired"):
        files.download(stale.name)
    assert list(files.list()) == [fresh]
    assert not stale.exists()


@pytest.mark.needs("bwrap")
def test_the_outputs_of_a_session_are_listed_by_its_id(server, client):
    def outputs(path, content):
        server.provider.script(calling(Call("write", {"file_path": path, "content": content})))
        exchange(client, session, "Write.")
        return list(files.list(scope_id=session.id, limit=1))

    files, session = client.beta.files, new_session(client, new_agent(client, tools=[TOOLSET]))
    files.upload(file=("input", b"x"))
    [first] = outputs("/mnt/session/outputs/a.txt", "one")
    assert (first.filename, first.scope.id) == ("a.txt", session.id)
    assert outputs("scratch.txt", "x") == [first]
    [second] = outputs("outputs/a.txt", "other")
    assert files.download(second.id).read() == b"other"
    with pytest.raises(anthropic.NotFoundError):
        server.client(server.new_key()).beta.files.list(scope_id=session.id)


def test_a_repeated_upload_is_stored_once_and_another_one_is_refused(client):
    def upload(content):
        return client.beta.files.upload(file=("a", content), extra_headers={"Idempotency-Key": "k"})

    assert upload(b"one") == upload(b"one")
    with pytest.raises(anthropic.ConflictError, match="another request"):
        upload(b"two")
    assert len(list(client.beta.files.list())) == 1


@pytest.mark.sqlite
def test_a_malformed_upload_is_explained_and_stores_nothing(client, http):
    bodies = {
        "": "closing boundary",
        "plain text": "multipart",
        FILE: "closing boundary",
        FILE + FILE[:-2]: "closing boundary",
        END: "not 0",
        FILE + FILE + END: "not 2",
        FILE + part('name="purpose"') + END: "purpose: Retinue does not implement",
        FILE + part('name="expires_in_seconds"', "3599") + END: "expires_in_seconds",
        FILE + part('name="expires_in_seconds"', "9" * 5000) + END: "short text",
        part('name="file"; filename="a\tb"') + END: "control characters",
        part('name="file"', "x", "Content-Type: tëxt") + END: "media type",
        part('name="file"', "eA==", "Content-Transfer-Encoding: base64") + END: "Encoding",
        part('name="file"', "x", "X: " + "y" * 10**6) + END: "not valid multipart",
        FILE * 6000 + END: "too many",
    }
    for body, why in bodies.items():
        response = http.post("/v1/files", content=body.encode(), headers=MULTIPART)
        assert response.status_code == 400, why
        assert why in response.json()["error"]["message"]
    unbounded = http.post(
        "/v1/files", content=FILE, headers={"content-type": "multipart/form-data"}
    )
    assert "needs a boundary" in unbounded.json()["error"]["message"]
    assert "multipart" in http.post("/v1/files", json={}).json()["error"]["message"]
    assert list(client.beta.files.list()) == []


@pytest.mark.sqlite
def test_an_upload_past_the_limit_is_refused_even_if_it_does_not_say_its_size(client, http):
    def body():
        yield FILE.encode()
        yield from (bytes(2**20) for _ in range(49))
        yield f"\r\n{END}".encode()

    response = http.post("/v1/files", content=body(), headers=MULTIPART)
    assert response.status_code == 413
    assert "RETINUE_UPLOAD_BYTES" in response.json()["error"]["message"]
    assert list(client.beta.files.list()) == []


@pytest.mark.sqlite
def test_a_large_file_is_never_held_in_memory(server, client, tmp_path):
    size, files = 46 * 2**20, client.beta.files
    files.download(files.upload(file=("warm", bytes(3 * 2**20))).id).read()
    with (path := Path(tmp_path, "large")).open("wb") as large:
        large.truncate(size)
    memory, done = psutil.Process(server.process.pid).memory_info, threading.Event()
    seen = [memory().rss]

    def watch():
        while not done.wait(0.002):
            seen.append(memory().rss)

    (watcher := threading.Thread(target=watch)).start()
    try:
        with path.open("rb") as large:
            file = files.upload(file=large)
        digest = hashlib.sha256()
        with files.with_streaming_response.download(file.id) as response:
            for chunk in response.iter_bytes():
                digest.update(chunk)
    finally:
        done.set()
        watcher.join()
    assert digest.digest() == hashlib.sha256(bytes(size)).digest()
    assert max(seen) - seen[0] < size / 2
    files.delete(file.id)
