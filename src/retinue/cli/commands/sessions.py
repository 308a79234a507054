"""`retinue sessions`: reading and answering sessions. None of these drives one."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from retinue.cli.setup.options import DEFAULT_DATABASE, Database, Json, OptionalFile
from retinue.cli.ui.exits import execute

commands = typer.Typer(help="List, read, answer, branch and delete sessions.", no_args_is_help=True)

SessionId = Annotated[str, typer.Argument(metavar="SESSION", help="A session's id.")]
TicketId = Annotated[str, typer.Argument(metavar="TICKET", help="A ticket's id, as `show` gives.")]
By = Annotated[
    str | None, typer.Option(metavar="NAME", help="Who answers. By default, your login name.")
]
ExpertsFile = Annotated[
    str | None,
    typer.Option(
        "--file", metavar="FILE", help="The session's experts, for their tools and hooks."
    ),
]


@commands.command("list")
def list_(
    status: Annotated[
        Literal["idle", "running", "awaiting", "closed"] | None,
        typer.Option(help="Only sessions with this status."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many at most.")] = 50,
    json: Json = False,
    db: Database = DEFAULT_DATABASE,
) -> None:
    """List sessions, newest first."""
    from retinue.cli.commands.session_views import list_sessions

    execute(list_sessions(db, status, limit, json))


@commands.command()
def show(
    session: SessionId,
    all: Annotated[bool, typer.Option("--all", help="Members' threads too.")] = False,
    requests: Annotated[
        bool, typer.Option("--requests", help="What each attempt sent to a model, instead.")
    ] = False,
    turn: Annotated[
        str | None, typer.Option("--turn", metavar="TURN", help="Only this turn's requests.")
    ] = None,
    json: Json = False,
    db: Database = DEFAULT_DATABASE,
) -> None:
    """Show a session's messages, usage and open tickets."""
    from retinue.cli.commands.session_requests import show_requests
    from retinue.cli.commands.session_views import show_session

    if requests or turn:
        execute(show_requests(db, session, turn, json))
    else:
        execute(show_session(db, session, all, json))


@commands.command()
def tail(
    session: SessionId,
    after: Annotated[int, typer.Option(min=0, metavar="CURSOR", help="Start past this event.")] = 0,
    follow: Annotated[bool, typer.Option(help="Wait for new events.")] = True,
    json: Json = False,
    db: Database = DEFAULT_DATABASE,
) -> None:
    """Print a session's events as they are committed."""
    from retinue.cli.commands.session_views import tail_session

    execute(tail_session(db, session, after, follow, json))


@commands.command()
def approve(
    session: SessionId,
    ticket: TicketId,
    arguments: Annotated[
        str | None, typer.Option(metavar="JSON", help="Run it with these instead. Needs --file.")
    ] = None,
    file: ExpertsFile = None,
    by: By = None,
    db: Database = DEFAULT_DATABASE,
) -> None:
    """Let a call run."""
    from retinue.cli.commands.session_changes import change_session, json_object

    execute(
        change_session(
            db,
            session,
            by,
            "Approved",
            lambda s, by: s.approve(ticket, by=by, arguments=json_object(arguments)),
            file,
        )
    )


@commands.command()
def deny(
    session: SessionId,
    ticket: TicketId,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="For the model to read.")] = "",
    by: By = None,
    db: Database = DEFAULT_DATABASE,
) -> None:
    """Keep a call from running."""
    from retinue.cli.commands.session_changes import change_session

    execute(change_session(db, session, by, "Denied", lambda s, by: s.deny(ticket, reason, by=by)))


@commands.command()
def submit(
    session: SessionId,
    ticket: TicketId,
    result: Annotated[str, typer.Argument(metavar="RESULT", help="For the model to read.")],
    error: Annotated[bool, typer.Option("--error", help="Mark it as a failure.")] = False,
    file: ExpertsFile = None,
    by: By = None,
    db: Database = DEFAULT_DATABASE,
) -> None:
    """Give a call to an external tool its result."""
    from retinue.cli.commands.session_changes import change_session

    execute(
        change_session(
            db,
            session,
            by,
            "Submitted",
            lambda s, by: s.submit_result(ticket, result, is_error=error, by=by),
            file,
        )
    )


@commands.command()
def retry(session: SessionId, db: Database = DEFAULT_DATABASE) -> None:
    """Go on with the last turn, which failed or was interrupted."""
    from retinue.cli.commands.session_changes import change_session, retry_last

    execute(change_session(db, session, None, "Queued again", lambda s, _: retry_last(s)))


@commands.command()
def rewind(
    session: SessionId,
    before: Annotated[str, typer.Argument(metavar="TURN", help="The first turn to hide.")],
    db: Database = DEFAULT_DATABASE,
) -> None:
    """Hide a turn and later ones from the model. The log keeps them."""
    from retinue.cli.commands.session_changes import change_session

    execute(change_session(db, session, None, "Rewound", lambda s, _: s.rewind(before=before)))


@commands.command()
def branch(
    session: SessionId,
    after_turn: Annotated[
        str | None, typer.Option(metavar="TURN", help="By default, the last to have ended.")
    ] = None,
    db: Database = DEFAULT_DATABASE,
) -> None:
    """Copy the conversation to a new session, and print its id."""
    from retinue.cli.commands.session_changes import branch_session

    execute(branch_session(db, session, after_turn))


@commands.command()
def export(
    session: SessionId,
    format: Annotated[
        Literal["markdown", "jsonl"] | None,
        typer.Option(help="By default, jsonl if --output ends in .jsonl, and else markdown."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PATH", help="A file to write.")
    ] = None,
    db: Database = DEFAULT_DATABASE,
) -> None:
    """Write every thread as Markdown, or every event as JSON Lines."""
    from retinue.cli.commands.session_export import export_session

    execute(export_session(db, session, format, output))


@commands.command("import")
def import_(
    export: Annotated[
        str, typer.Argument(metavar="EXPORT", help="What `export` wrote as jsonl, or - for stdin.")
    ],
    file: OptionalFile = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="The new session's id. By default, a new one.")
    ] = None,
    db: Database = DEFAULT_DATABASE,
) -> None:
    """Start a session of FILE's expert from an exported conversation, and print its id."""
    from retinue.cli.commands.session_import import import_session

    execute(import_session(db, export, file, session))


@commands.command()
def delete(
    session: SessionId,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    db: Database = DEFAULT_DATABASE,
) -> None:
    """Remove a session's history and workspace for good."""
    from retinue.cli.commands.session_changes import delete_session

    execute(delete_session(db, session, yes))
