"""Text files reach the model whatever they are labelled, and the sender hears of the rest."""

import codecs

import pytest
from pydantic_ai.profiles import DEFAULT_PROFILE

from retinue import App, Document, Expert, InvalidInput
from retinue.core.acceptance import DOCUMENT_TYPES
from retinue.core.content import Message
from retinue.core.context.tokens import tokens_in
from tests.cli.support import retinue
from tests.support.provider import MODELS, Call

TEXT = "SELECT 'café';\r\n-- 5 €\n"
ZIP = b"PK\3\4\x14\0\0\0\x08\0\xa1\xb2"
EXPERT = Expert("reader", model=MODELS["chat"])
READABLE = [
    *(
        (TEXT.encode(), label)
        for label in (
            "application/octet-stream",
            "application/x-sh",
            "video/mp2t",
            "application/vnd.ms-excel",  # A .csv, on Windows
            "application/pdf",  # An error page, saved under the name that was asked for
            "image/svg+xml",
            "text/plain; charset=binary",
            "text/plain; charset=punycode",
            "text/plain; charset=hex",
        )
    ),
    *((f"\ufeff{TEXT}".encode(name), "app/x") for name in ("utf-8", "utf-16le", "utf-16be")),
    *((f"\ufeff{TEXT}".encode(name), "app/x") for name in ("utf-32le", "utf-32be")),
    (codecs.BOM_UTF8 + TEXT.encode(), "text/plain; charset=latin-1"),
    (TEXT.encode("cp1252"), 'text/plain; Charset="Windows-1252"'),
    (TEXT.encode("utf-16be"), "application/sql;charset=utf-16be"),
]


@pytest.fixture
async def app(provider, tmp_path):
    provider.script(lambda request: "Seen.")
    async with App(tmp_path / "app.db") as app:
        yield app


async def test_text_reaches_the_model_under_any_label_and_stated_encoding(app, provider):
    for data, label in READABLE:
        await app.run(EXPERT, Document(data, label, "q"))
        assert provider.requests[-1].prompt == f"[Attached file: q]\n{TEXT}", label


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (f"one\n{TEXT}".encode("cp1252"), "'q' is not UTF-8: line 2 has the byte 0xE9"),
        (TEXT.encode("utf-16le"), "'q' looks like UTF-16, but has no byte-order mark"),
        (TEXT.encode("utf-16be"), "'q' looks like UTF-16, but has no byte-order mark"),
    ],
)
async def test_the_sender_is_told_why_a_file_cannot_be_read(app, data, cause):
    session = await app.create_session(EXPERT)
    with pytest.raises(InvalidInput, match=cause):
        await session.prompt(["Look", Document(data, "app/x", "q")])
    assert await session.list_turns() == []


async def test_the_model_is_told_the_cause_if_a_tool_sent_the_file(app, provider):
    def export():
        return Document(TEXT.encode("cp1252"), "text/csv", "q")

    provider.script(lambda request: request.results[0] if request.results else Call("export"))
    assert "is not UTF-8" in await app.run(Expert("a", model=EXPERT.model, tools=[export]), "Go")


def test_text_counts_towards_the_window_under_any_label():
    assert tokens_in(Message("user", (Document(b"word" * 1000, "application/x-sh"),))) > 1000


def test_no_type_that_a_model_may_read_is_refused():
    known = DEFAULT_PROFILE["supported_document_media_types"]
    assert {name for name in known if not name.startswith("text/")} == set(DOCUMENT_TYPES)


def test_the_command_line_keeps_the_same_rule(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    provider.script(lambda request: "Seen.")
    (tmp_path / "team.yaml").write_text("experts: {a: }")

    def attach(data):
        (tmp_path / "q.log").write_bytes(data)
        return retinue("run", "team.yaml", "Look", "--attach", "q.log", "--model", EXPERT.model)

    for data, cause in (TEXT.encode("cp1252"), "is not UTF-8"), (ZIP, "cannot read"):
        refused = attach(data)
        assert (refused.exit_code, cause in refused.stderr) == (2, True)
    assert not list(tmp_path.glob("*.db"))
    assert attach(TEXT.encode("utf-16")).exit_code == 0
    assert TEXT in provider.requests[-1].prompt
