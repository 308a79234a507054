import json
import sys

import pytest
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, LLMJudge, ToolCorrectness

from retinue import DefinitionError, LimitExceeded, Limits
from retinue.evals import files, read_dataset
from tests.docs.pages import DOCS, fences

ROWS = [
    {"name": "café", "inputs": "One, two;\nthree 🙂", "expected_output": 'Say "3"'},
    {"name": "b", "inputs": "Hi"},
]
YAML = """cases:
  - name: café
    inputs: |-
      One, two;
      three 🙂
    expected_output: Say "3"
  - {name: b, inputs: Hi}
"""
SAVED = {
    "a.yaml": YAML,
    "a.json": json.dumps({"$schema": "a_schema.json", "cases": ROWS}, indent="\t"),
    "list.json": json.dumps(ROWS),
    "a.jsonl": "\n\n".join(map(json.dumps, ROWS)),
    "a.csv": 'name,inputs,expected_output\ncafé,"One, two;\nthree 🙂","Say ""3"""\nb,Hi,\n',
    "B.CSV": '\nName; Inputs;Expected Output;\ncafé;"One, two;\nthree 🙂";"Say ""3""";\n;;;\nb;Hi',
    "a.tsv": 'name\tinputs\texpected_output\ncafé\t"One, two;\nthree 🙂"\tSay "3"\nb\tHi\t\n',
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def read(name, text, encoding="utf-8", newline="\n"):
        (tmp_path / name).write_text(text, encoding, newline=newline)
        return read_dataset(tmp_path / name)

    return read


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("how", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_every_format_gives_the_same_cases_however_it_is_saved(read, name, how):
    assert read(name, SAVED[name], *how).cases == [
        Case(**ROWS[0]),
        Case(**ROWS[1]),
    ]


@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_what_pydantic_evals_writes_is_read(tmp_path, suffix):
    inputs = {"prompt": "no", "tickets": {"book": "approve"}}
    dataset = Dataset[object, object, object](
        name="trips",
        cases=[Case(name="a", inputs=inputs, metadata={"n": 1}, evaluators=[Contains("x")])],
        evaluators=[ToolCorrectness(["book"], allow_extra=True), LLMJudge("Polite", model="a:b")],
    )
    dataset.to_file(tmp_path / f"cases.{suffix}")
    assert dict(read_dataset(tmp_path / f"cases.{suffix}")) == dict(dataset)


def test_a_table_takes_its_evaluators_from_a_file_that_names_it(read):
    read("rows.csv", "inputs,metadata.Topic,expected_output,My notes\nHi,greeting,Hello,new")
    dataset = read("a.yaml", "cases: rows.csv\nevaluators: [{Contains: H}]")
    assert dataset.evaluators == [Contains("H")]
    assert dataset.cases == [
        Case(
            inputs="Hi", metadata={"topic": "greeting", "my_notes": "new"}, expected_output="Hello"
        )
    ]


def test_a_table_of_one_column_may_hold_commas(read):
    assert read("a.csv", "inputs\nWell, hello\n").cases[0].inputs == "Well, hello"


def one(text):
    return f"cases:\n  - inputs: Hi\n  - {text}"


def judged(evaluator):
    return one(f"inputs: Hi\n    evaluators:\n      - {evaluator}")


@pytest.mark.parametrize(
    ("name", "text", "line", "said"),
    [
        ("a.yaml", one("input: Hi"), 3, "Did you mean `inputs`?"),
        ("a.yaml", one("name: a"), 3, "`inputs` is missing"),
        ("a.yaml", one("inputs: ' '"), 3, "not blank"),
        ("a.yaml", one("inputs: {question: Hi}"), 3, "Unknown key `question`"),
        ("a.yaml", one("inputs: {prompt: [a, [b]]}"), 3, "to be text"),
        ("a.yaml", one("inputs:\n      prompt: a\n      tickets: {b: yes}"), 5, "`approve`"),
        ("a.yaml", one("inputs: {prompt: a, tickets: {b: {deny: x, result: y}}}"), 3, "`deny`"),
        ("a.yaml", one("{inputs: a, name: Case 1}"), 3, "An earlier case"),
        ("a.yaml", one("inputs: a: b"), 3, "Not valid YAML"),
        ("a.yaml", "cases: []", 1, "one or more cases"),
        ("a.yaml", "name: a\nCases: []", 2, "Did you mean `cases`?"),
        ("a.yaml", "Some words", 1, "one or more cases"),
        ("a.yaml", judged("contains: x"), 5, "Did you mean `Contains`?"),
        ("a.yaml", judged("Contains"), 5, "missing a required argument: 'value'"),
        ("a.yaml", judged("Contains: {valeu: x}"), 5, "Did you mean `value`?"),
        ("a.yaml", judged("ToolCorrectness: book"), 5, "should be a valid list"),
        ("a.yaml", judged("{Contains: a, Equals: b}"), 5, "Write an evaluator as"),
        ("a.yaml", judged("absent:check"), 5, "There is no module absent"),
        ("a.yaml", judged("math:pi"), 5, "must be a subclass of Evaluator"),
        ("a.json", '{"cases": [\n{"inputs": "[a"},\n{"inputs": "b",\n"nme": 1}]}', 4, "`name`?"),
        ("a.json", '[\n{"inputs": "a"},\n]', 3, "Not valid JSON"),
        ("a.json", "[" * 100_000, 1, "too deep"),
        ("a.jsonl", '{"inputs": "a"}\n\n{"inputs": "b"', 3, "Not valid JSON"),
        ("a.jsonl", '{"inputs": "a"}\n{"inputs": "a", "inputs": "b"}', 2, "twice"),
        ("a.jsonl", '{"inputs": "a"}\n[1]', 2, "a mapping"),
        ("a.csv", "inputs,expected\na,b", 1, "Did you mean `expected_output`?"),
        ("a.csv", "My cases\nname,inputs\na,b", 1, "The first row names the columns"),
        ("a.csv", "inputs,expected_output,evaluators\na,b,c", 1, "Use YAML"),
        ("a.csv", "inputs,Inputs\na,b", 1, "Two columns"),
        ("a.csv", 'name,inputs\na,"b\nc"\nd,Well, hello', 4, "put quotes"),
        ("a.csv", 'name,inputs\na,b\nc,"d\ne,f', 3, "Check the quotes"),
        ("a.csv", "name,inputs\na,b\nc,", 3, "`inputs` is missing"),
        ("a.csv", "name,inputs\n", 1, "one or more cases"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_is_refused_with_its_line(read, name, text, line, said):
    with pytest.raises(DefinitionError) as refusal:
        read(name, text)
    assert f"{name}:{line}: " in str(refusal.value)
    assert said in str(refusal.value)


def test_the_guides_dataset_is_read(read):
    [block] = [each for each in fences(DOCS / "guides/evals.md") if each.info.startswith("yaml")]
    assert len(read("cases.yaml", block.content).cases) == 2


def test_another_encoding_is_refused_with_its_line(read):
    with pytest.raises(DefinitionError, match=r"a\.csv:3: This is not UTF-8"):
        read("a.csv", "inputs\nHi\nété", "cp1252")


def test_a_file_past_the_limit_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("inputs\nHello")
    with pytest.raises(LimitExceeded, match="dataset_bytes"):
        files.read(tmp_path / "a.csv", Limits(dataset_bytes=10))
