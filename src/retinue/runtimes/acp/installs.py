"""What a program needs to read in a sandbox, which by itself has only the system's folders."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path


def locate(command: Sequence[str], search_path: str | None) -> tuple[list[str], list[str]]:
    """The command as it can be run in there, and the paths to add: never a whole home or prefix."""
    program, *arguments = command
    scripts = [word for word in arguments if word.startswith("/") and _is_file(word)]
    if (found := shutil.which(program, path=search_path)) is None:
        return list(command), scripts  # It may be in the workspace.
    path = Path(found).absolute()
    if not (path.parent.parent / "pyvenv.cfg").exists():  # A virtual one must keep its own path.
        path = path.resolve()
    return [str(path), *arguments], [*map(str, _install(path, search_path)), *scripts]


def _is_file(word: str) -> bool:
    return Path(word).is_file() or Path(word).is_socket()


def _install(program: Path, search_path: str | None) -> Iterator[Path]:
    prefix = program.parent.parent
    if (prefix / "pyvenv.cfg").exists():
        yield prefix
        python = prefix / "bin" / "python"
        for base in (
            {python.parent / python.readlink(), python.resolve()} if python.is_symlink() else ()
        ):
            yield from (base.parent, base.parent.parent / "lib")
    elif program.name.startswith("python"):
        yield from (program, prefix / "lib")
    elif packages := [folder for folder in program.parents if folder.name == "node_modules"]:
        yield packages[-1]
        yield from map(Path, filter(None, [shutil.which("node", path=search_path)]))
    else:
        yield program
