"""`retinue run`, `resume` and `chat`: the commands that drive a session."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from retinue.cli.setup import options
from retinue.cli.ui.exits import execute

SessionId = Annotated[
    str | None,
    typer.Option("--session", metavar="ID", help="Resume this session, or create it."),
]
OnRestart = Annotated[
    Literal["interrupt", "continue"],
    typer.Option(help="For a new session: what becomes of a turn whose process dies."),
]
Timeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", min=0, help="Interrupt the turn if it takes longer."),
]
Attach = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="PATH",
        exists=True,
        dir_okay=False,
        help="A file for the workspace or, if no expert has a tool to read it, for the prompt.",
    ),
]
Repo = Annotated[
    list[str] | None,
    typer.Option(metavar="URL_OR_PATH[@REF]", help="A git repository for the workspace."),
]
RepoToken = Annotated[
    str | None,
    typer.Option(metavar="VARIABLE", help="The variable that holds the token for --repo."),
]
Outputs = Annotated[
    Path | None,
    typer.Option(metavar="DIR", file_okay=False, help="Copy the workspace's outputs/ here."),
]
Budget = Annotated[
    str | None,
    typer.Option(metavar="AMOUNT", help="Cap the session: 2.50 (dollars), 200k-tokens, or none."),
]


def run(
    file: options.File,
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="Text, or - for standard input.")],
    session: SessionId = None,
    request_id: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Makes a repeat of this command give the same turn."),
    ] = None,
    attach: Attach = None,
    repo: Repo = None,
    repo_token_env: RepoToken = None,
    outputs: Outputs = None,
    budget: Budget = None,
    timeout: Timeout = None,
    json: options.Json = False,
    on_restart: OnRestart = "interrupt",
    model: options.Model = None,
    db: options.Database = options.DEFAULT_DATABASE,
) -> None:
    """Run one turn, and print its answer.

    Exits with 0 if it succeeded, 1 if it failed, 2 on misuse, 3 if it awaits an answer to a
    ticket, and 130 if it was interrupted.
    """
    from retinue.cli.commands.turns import Reporting, run_turn
    from retinue.cli.setup.attachments import Attachments
    from retinue.cli.setup.opening import Target

    attachments = Attachments(attach or (), repo or (), repo_token_env)
    target = Target(file, db, model, session, outputs, budget, on_restart, attachments)
    execute(run_turn(target, prompt, request_id, Reporting(json, timeout)))


def resume(
    file: options.File,
    session: Annotated[str, typer.Option(metavar="ID", help="The session to go on with.")],
    outputs: Outputs = None,
    budget: Budget = None,
    timeout: Timeout = None,
    json: options.Json = False,
    model: options.Model = None,
    db: options.Database = options.DEFAULT_DATABASE,
) -> None:
    """Finish what is pending in a session.

    Drives it, such as after a ticket was answered, and reports its last turn as `run` does.
    """
    from retinue.cli.commands.turns import Reporting, resume_turn
    from retinue.cli.setup.opening import Target

    execute(
        resume_turn(Target(file, db, model, session, outputs, budget), Reporting(json, timeout))
    )


def chat(
    file: options.OptionalFile = None,
    session: SessionId = None,
    attach: Attach = None,
    repo: Repo = None,
    repo_token_env: RepoToken = None,
    outputs: Outputs = None,
    budget: Budget = None,
    on_restart: OnRestart = "interrupt",
    model: options.Model = None,
    db: options.Database = options.DEFAULT_DATABASE,
) -> None:
    """Talk with an expert or a team.

    Without FILE, it is one expert with no tools. Ctrl-C interrupts a turn and keeps the session.
    """
    from retinue.cli.commands.chat import converse
    from retinue.cli.setup.attachments import Attachments
    from retinue.cli.setup.opening import Target

    attachments = Attachments(attach or (), repo or (), repo_token_env)
    execute(converse(Target(file, db, model, session, outputs, budget, on_restart, attachments)))
