import re
from pathlib import Path

import msgspec

from retinue import Limits

PAGE = Path(__file__).parents[2] / "docs/limits.md"
UNITS = {"": 1, "s": 1, "KiB": 2**10, "MiB": 2**20}


def test_every_limit_is_listed_with_its_default():
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+) ?(\w*) \|", PAGE.read_text("utf-8"), re.MULTILINE)
    listed = {name: int(number.replace(",", "")) * UNITS[unit] for name, number, unit in rows}
    assert listed == msgspec.structs.asdict(Limits())
