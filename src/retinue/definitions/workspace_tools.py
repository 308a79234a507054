"""Declaring the tools that act on a session's workspace, and those that reach the web."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from retinue.core.errors import DefinitionError
from retinue.core.hosts import accept_hosts, is_listed
from retinue.definitions.tools import Approval

WORKSPACE_TOOLS = ("bash", "read", "write", "edit", "glob", "grep", "web_fetch", "web_search")
WEB_TOOLS = frozenset({"web_fetch", "web_search"})

Search = str | Callable[[str], object]
"""The address of a SearXNG server, or a function of a query that returns pages."""

_ONLY_IF_NAMED = "web_search"


@dataclass(frozen=True)
class WorkspaceTool:
    """One of the eight. With no `approval` set, only `bash` in a `Local` environment needs it.

    An `optional` tool that cannot be had is left out, and the model is told so.
    """

    name: str
    approval: Approval | None = None
    _: KW_ONLY
    persistent: bool = False
    allowed_domains: Sequence[str] | None = None
    blocked_domains: Sequence[str] = ()
    optional: bool = False

    def __post_init__(self) -> None:
        _check([self.name])
        if not (
            self.approval is None or isinstance(self.approval, bool) or callable(self.approval)
        ):
            raise DefinitionError(f"Tool {self.name}: approval must be a bool or a function.")
        if not isinstance(self.persistent, bool):
            raise DefinitionError(f"Tool {self.name}: persistent must be True or False.")
        object.__setattr__(self, "blocked_domains", self.blocked_domains or ())
        for option in ("allowed_domains", "blocked_domains"):
            if (given := getattr(self, option)) is not None:
                names = (name.removeprefix("*.") for name in accept_hosts(given, option))
                object.__setattr__(self, option, tuple(names))

    def may_reach(self, host: str) -> bool:
        """A domain covers the names below it too."""

        def is_in(domains: Sequence[str]) -> bool:
            return is_listed(host, [*domains, *(f"*.{domain}" for domain in domains)])

        allowed = self.allowed_domains is None or is_in(self.allowed_domains)
        return allowed and not is_in(self.blocked_domains)


def workspace_tools(
    *names: str,
    without: Collection[str] = (),
    approval: Collection[str] | Mapping[str, Approval] = (),
    persistent: bool = False,
    allowed_domains: Sequence[str] | None = None,
    blocked_domains: Sequence[str] = (),
) -> list[WorkspaceTool]:
    """`bash`, `read`, `write`, `edit`, `glob`, `grep` and `web_fetch`, or only those in `names`.

    `web_search` comes only if it is named.

    Args:
        without: Those to leave out.
        approval: Those that need approval, or each one's rule by name, as in `@tool`.
        persistent: Whether the shell, its background jobs, `/tmp` and the home folder last from
            call to call, and memory stores are folders too.
        allowed_domains: The only domains that `web_fetch` and `web_search` may show.
        blocked_domains: Domains that they may not.
    """
    rules = approval if isinstance(approval, Mapping) else dict.fromkeys(_check(approval), True)
    _check(rules)
    left_out = _check(without)
    chosen = _check(names) or [name for name in WORKSPACE_TOOLS if name != _ONLY_IF_NAMED]
    return [
        WorkspaceTool(
            name,
            rules.get(name),
            persistent=persistent,
            allowed_domains=allowed_domains,
            blocked_domains=blocked_domains,
        )
        for name in dict.fromkeys(chosen)
        if name not in left_out
    ]


def _check(names: Collection[str]) -> list[str]:
    listed = [names] if isinstance(names, str) else names
    if not isinstance(listed, Collection):
        raise DefinitionError(f"Expected names of workspace tools, not {names!r:.80}.")
    for name in listed:
        if name not in WORKSPACE_TOOLS:
            known = ", ".join(WORKSPACE_TOOLS)
            raise DefinitionError(f"{name!r:.80} is not a workspace tool. They are: {known}.")
    return list(listed)
