"""The front matter of a SKILL.md."""

import re

from retinue.core.content import storable
from retinue.core.errors import InvalidInput, LimitExceeded
from retinue.core.limits import Limits

SKILL_FILE = "SKILL.md"

_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_PLAIN_FIELD = re.compile(r"^(name|description):[ \t]+(?![\"'|>\s])", re.MULTILINE | re.IGNORECASE)


def decode_skill_text(data: bytes) -> str:
    return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")


def read_front_matter(data: bytes, folder: str, limits: Limits) -> tuple[str, str]:
    """The name and the description. Without a name, the skill takes its folder's."""
    try:
        before, *rest = _FENCE.split(decode_skill_text(data), maxsplit=2)
    except UnicodeDecodeError:
        raise InvalidInput(f"{SKILL_FILE} is not UTF-8. Save it as UTF-8.") from None
    if before.strip() or len(rest) != 2:
        raise InvalidInput(
            f"{SKILL_FILE} must begin with a name and a description, between two lines of ---."
        )
    if len(rest[0]) > limits.metadata_bytes:
        raise LimitExceeded(
            f"The front matter of {SKILL_FILE} is over {limits.metadata_bytes:,} bytes "
            "(Limits.metadata_bytes)."
        )
    fields = _fields((before + rest[0]).replace("\xa0", " "), limits.nesting)
    name, description = fields.get("name") or folder, fields.get("description")
    if not isinstance(description, str) or not description.strip():
        raise InvalidInput(f"{SKILL_FILE} needs a description: it tells a model when to read on.")
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .:-]{0,63}", name.strip()):
        raise InvalidInput(
            f"{SKILL_FILE} needs a name of 1 to 64 letters, digits and hyphens, not {name!r:.80}."
        )
    return name.strip(), storable(description.strip())


def _fields(text: str, nesting: int) -> dict[str, object]:
    from ruamel.yaml import YAML, MappingNode, ScalarNode
    from ruamel.yaml.composer import MaxDepthExceededError
    from ruamel.yaml.error import YAMLError

    def compose(text: str) -> object:
        """Nodes, not values: no alias is expanded, no tag is run, and `name: 2048` stays text."""
        yaml = YAML(typ="safe", pure=True)
        yaml.max_depth = nesting
        try:
            return yaml.compose(text)
        except (ValueError, OverflowError, AssertionError) as error:  # A bad escape or version.
            raise YAMLError(error) from None

    try:
        try:
            root = compose(text)
        except YAMLError:  # Many published skills have an unquoted ": " in their description.
            root = compose(_PLAIN_FIELD.sub(r"\1: >-\n  ", text))
    except MaxDepthExceededError:
        raise LimitExceeded(f"{SKILL_FILE} nests deeper than {nesting} (Limits.nesting).") from None
    except YAMLError as error:
        raise InvalidInput(f"The front matter of {SKILL_FILE} is not YAML: {error}") from None
    pairs = root.value if isinstance(root, MappingNode) else []
    return {
        key.value.lower(): value.value
        for key, value in pairs
        if isinstance(key, ScalarNode) and isinstance(value, ScalarNode)
    }
