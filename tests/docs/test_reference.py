"""The reference leaves nothing out."""

import re
from typing import get_args

import msgspec

import retinue.events
import retinue.output
from retinue import Limits
from tests.docs.pages import DOCS, ROOT

UNITS = {"": 1, "s": 1, "KiB": 2**10, "MiB": 2**20}


def read(pattern, folder=DOCS):
    return "\n".join(file.read_text("utf-8") for file in folder.glob(pattern))


def test_every_limit_is_listed_with_its_default():
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+) ?(\w*) \|", read("reference/limits.md"), re.M)
    listed = {name: int(number.replace(",", "")) * UNITS[unit] for name, number, unit in rows}
    assert listed == msgspec.structs.asdict(Limits())


def test_every_public_name_is_in_the_reference():
    generated = re.findall(r"^::: retinue\.(\w+)$", read("reference/*.md"), re.M)
    errors = re.findall(r"`(\w+)`", read("reference/errors.md"))
    modules = {*retinue.events.__all__, *retinue.output.__all__}
    assert set(retinue.__all__) - {*generated, *errors, *modules, "Limits"} == set()


def test_every_code_that_a_turn_can_fail_with_is_listed():
    layers = "core", "engine", "runtimes"
    source = "".join(read(f"src/retinue/{layer}/**/*.py", ROOT) for layer in layers)
    codes = set(re.findall(r'\b(?:Failure|Fault)\(\s*"(\w+)"', source))
    assert "empty_reply" in codes
    assert {code for code in codes if f"`{code}`" not in read("reference/errors.md")} == set()


def test_every_type_of_event_is_listed():
    listed = re.findall(r"`(\w+\.\w+)`", read("reference/events.md"))
    assert set(listed) == {kind.__struct_config__.tag for kind in get_args(retinue.Event)}


def test_every_variable_that_the_source_names_is_listed():
    named = set(re.findall(r"RETINUE_[A-Z_]+", read("src/retinue/**/*.py", ROOT)))
    assert "RETINUE_LIMITS" in named
    assert {name for name in named if f"`{name}`" not in read("reference/settings.md")} == set()
