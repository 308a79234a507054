"""Declaring the tools that act on a session's workspace."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from retinue.core.errors import DefinitionError
from retinue.definitions.tools import Approval

WORKSPACE_TOOLS = ("bash", "read", "write", "edit", "glob", "grep", "web_fetch")


@dataclass(frozen=True)
class WorkspaceTool:
    """One of the seven. With no `approval` set, only `bash` in a `Local` environment needs it."""

    name: str
    approval: Approval | None = None

    def __post_init__(self) -> None:
        _check([self.name])
        if not (
            self.approval is None or isinstance(self.approval, bool) or callable(self.approval)
        ):
            raise DefinitionError(f"Tool {self.name}: approval must be a bool or a function.")


def workspace_tools(
    *names: str,
    without: Collection[str] = (),
    approval: Collection[str] | Mapping[str, Approval] = (),
) -> list[WorkspaceTool]:
    """`bash`, `read`, `write`, `edit`, `glob`, `grep` and `web_fetch`, or only those in `names`.

    Args:
        without: Those to leave out.
        approval: Those that need approval, or each one's rule by name, as in `@tool`.
    """
    rules = approval if isinstance(approval, Mapping) else dict.fromkeys(_check(approval), True)
    _check(rules)
    left_out = _check(without)
    chosen = dict.fromkeys(_check(names) or WORKSPACE_TOOLS)
    return [WorkspaceTool(name, rules.get(name)) for name in chosen if name not in left_out]


def _check(names: Collection[str]) -> list[str]:
    listed = [names] if isinstance(names, str) else names
    if not isinstance(listed, Collection):
        raise DefinitionError(f"Expected names of workspace tools, not {names!r:.80}.")
    for name in listed:
        if name not in WORKSPACE_TOOLS:
            known = ", ".join(WORKSPACE_TOOLS)
            raise DefinitionError(f"{name!r:.80} is not a workspace tool. They are: {known}.")
    return list(listed)
