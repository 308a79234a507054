"""The skills that a checkout brings with it. Each function blocks."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from retinue.catalog.skill_file import SKILL_FILE, read_front_matter
from retinue.core.content import storable
from retinue.core.errors import InvalidInput
from retinue.core.limits import Limits
from retinue.workspace.tree import MOVED, Tree

log = logging.getLogger(__name__)

FOLDERS = (".claude/skills", ".agents/skills")


@dataclass(frozen=True)
class FoundSkill:
    """`mount` is its folder."""

    name: str
    description: str
    mount: str


def find_skills(tree: Tree, repositories: Iterable[str], limits: Limits) -> list[FoundSkill]:
    """The first of a name wins. One that cannot be read is logged, and left out."""
    found: dict[str, FoundSkill] = {}
    folders = (f"{mount}/{folder}" for mount in repositories for folder in FOLDERS)
    for path in islice(_inside(tree, folders), limits.skills_per_session):
        try:
            with tree.locate(f"{path}/{SKILL_FILE}") as spot, spot.open() as file:
                start = file.read(limits.workspace_text_bytes)
            name, description = read_front_matter(start, path.rpartition("/")[2], limits)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, InvalidInput) as error:
            log.warning("The skill at %r is left out. %s", path, error)
        else:
            found.setdefault(name, FoundSkill(name, description, path))
    return list(found.values())


def _inside(tree: Tree, folders: Iterable[str]) -> Iterator[str]:
    for folder in folders:
        with suppress(*MOVED, PermissionError), tree.locate(folder) as spot:
            descriptor = spot.open_folder()
            try:
                names = sorted(os.listdir(descriptor))  # noqa: PTH208
            finally:
                os.close(descriptor)
            yield from (f"{folder}/{name}" for name in names if storable(name) == name)
