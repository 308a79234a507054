"""`retinue init`. The files that it writes are in `project/`, each with `.txt` added."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from retinue.cli.ui.exits import Exit, complain
from retinue.cli.ui.text import plain

_NEXT = (
    'retinue run offline.py:team "Where is order 1001?"',
    "retinue eval offline.py:team cases.yaml",
    "pytest",
)


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="[FOLDER]", file_okay=False, help="It is made if need be.")
    ] = Path(),
) -> None:
    """Write a small project: a team, its tools, a test and an eval. Needs no key.

    It changes no file that is there already.
    """
    sources = sorted(Path(__file__).with_name("project").iterdir())
    files = {folder / source.stem.replace("dot-", "."): source for source in sources}
    taken = [path for path in files if path.exists() or path.is_symlink()]
    # The project runs without its README.md and .gitignore, so a repository's own may stay.
    if needed := [str(path) for path in taken if path.suffix in (".py", ".yaml")]:
        complain(f"Nothing was written, because of {', '.join(needed)}. Name another folder.")
        raise typer.Exit(Exit.MISUSE)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, source in files.items():
            if path not in taken:
                with path.open("xb") as file:
                    file.write(source.read_bytes())
            typer.echo(plain(f"{'Kept your' if path in taken else 'Wrote'} {path}"))
    except OSError as error:
        complain(f"Cannot write to {error.filename or folder}: {error.strerror}.")
        raise typer.Exit(Exit.FAILED) from None
    enter = [] if folder.samefile(".") else [shlex.join(["cd", str(folder)])]
    typer.echo(plain("\n  ".join(["\nTry it, with no key:", *enter, *_NEXT])))
    typer.echo("\nThe eval needs Retinue's evals extra, and the tests need pytest.")
