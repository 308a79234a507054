"""Which of a session's threads and runs a reader wants."""

from typing import Literal

from msgspec import Struct


class Scope(Struct, frozen=True):
    """Build one with `root`, `all`, `expert`, `thread` or `run`."""

    kind: Literal["root", "all", "expert", "thread", "run"]
    id: str | None = None

    @staticmethod
    def root() -> "Scope":
        """The root thread: the conversation with the user."""
        return Scope("root")

    @staticmethod
    def all() -> "Scope":
        """Every thread."""
        return Scope("all")

    @staticmethod
    def expert(id: str) -> "Scope":
        """All of one expert's threads."""
        return Scope("expert", id)

    @staticmethod
    def thread(id: str) -> "Scope":
        """One thread."""
        return Scope("thread", id)

    @staticmethod
    def run(id: str) -> "Scope":
        """Only one run's own messages."""
        return Scope("run", id)


def covers(scope: Scope, *, is_root: bool, expert_id: str, thread_id: str, run_id: str) -> bool:
    if scope.kind == "root":
        return is_root
    ids = {"all": None, "expert": expert_id, "thread": thread_id, "run": run_id}
    return ids[scope.kind] == scope.id
