from acp import schema as s

from retinue import Document
from retinue.core.content import Message
from retinue.runtimes.acp.prompts import prompt_for


def test_text_reaches_a_harness_whatever_its_label_and_encoding():
    file = Document("select 'é'".encode("utf-16"), "application/sql", "q.sql")
    [block] = prompt_for([Message("user", (file,))], "", s.PromptCapabilities(), recap=False)
    assert block.text == "[Attached file: q.sql]\nselect 'é'"
