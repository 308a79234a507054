"""`retinue schedules`. None of these fires one: a process that has its expert does."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from retinue.cli.setup.options import DEFAULT_DATABASE, Database, File, Json, Model
from retinue.cli.ui.exits import execute

if TYPE_CHECKING:
    from retinue import Schedule, ScheduleRun
    from retinue.app.schedules import Schedules

commands = typer.Typer(help="Set, list, pause and delete schedules.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="A schedule's name.")]


@commands.command("set")
def set_(
    name: Name,
    file: File,
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="What to send.")],
    cron: Annotated[str | None, typer.Option(metavar="LINE", help='As in "0 3 * * *".')] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Once instead, as in 2027-03-01T09:00Z.")
    ] = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="As in Europe/Oslo.")] = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Prompt this session, and no new one.")
    ] = None,
    overlap: Annotated[
        bool, typer.Option("--overlap", help="Fire while its last turn is unfinished too.")
    ] = False,
    json: Json = False,
    model: Model = None,
    db: Database = DEFAULT_DATABASE,
) -> None:
    """Create or replace a schedule. `retinue serve FILE` fires it."""

    async def run() -> None:
        from retinue import App, InvalidInput
        from retinue.cli.setup.loading import load

        try:
            once = None if at is None else datetime.fromisoformat(at)
        except ValueError:
            raise InvalidInput(f"{at!r:.80} is not a time such as 2027-03-01T09:00Z.") from None
        loaded = await load(file, db, model)
        async with App(db, model=loaded.model, drive=False) as app:
            schedule = await app.schedules.set(
                name,
                loaded.root,
                prompt,
                cron=cron,
                timezone=timezone,
                at=once,
                session_id=session,
                overlap=overlap,
                **({} if session else loaded.session_options),
            )
        _show_schedules([schedule], json)

    execute(run())


@commands.command("list")
def list_(json: Json = False, db: Database = DEFAULT_DATABASE) -> None:
    """List the schedules, newest first."""

    async def act(schedules: "Schedules") -> None:
        found = list(page := await schedules.list())
        while page.next_cursor:
            found += (page := await schedules.list(after=page.next_cursor))
        _show_schedules(found, json)

    execute(_with_schedules(db, act))


@commands.command()
def runs(
    name: Name,
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="At most.")] = 50,
    json: Json = False,
    db: Database = DEFAULT_DATABASE,
) -> None:
    """List a schedule's firings, newest first."""

    async def act(schedules: "Schedules") -> None:
        _show_runs(await schedules.list_runs(name, limit=limit), json)

    execute(_with_schedules(db, act))


@commands.command()
def pause(name: Name, db: Database = DEFAULT_DATABASE) -> None:
    """Stop a schedule from firing."""
    execute(_with_schedules(db, lambda schedules: schedules.pause(name)))


@commands.command()
def resume(name: Name, db: Database = DEFAULT_DATABASE) -> None:
    """Let a paused schedule fire again, from now."""
    execute(_with_schedules(db, lambda schedules: schedules.resume(name)))


@commands.command()
def run_now(name: Name, db: Database = DEFAULT_DATABASE) -> None:
    """Have a schedule fire once more, as soon as a process has its expert."""
    execute(_with_schedules(db, lambda schedules: schedules.run_now(name)))


@commands.command()
def delete(name: Name, db: Database = DEFAULT_DATABASE) -> None:
    """Delete a schedule. Its sessions stay."""
    execute(_with_schedules(db, lambda schedules: schedules.delete(name)))


async def _with_schedules(db: str, act: Callable[["Schedules"], Awaitable[object]]) -> None:
    from retinue import App
    from retinue.cli.setup.opening import existing

    async with App(existing(db), drive=False) as app:
        await act(app.schedules)


def _show_schedules(found: Sequence["Schedule"], json: bool) -> None:
    def row(each: "Schedule") -> list[str]:
        when = f"{each.cron} ({each.timezone})" if each.cron else f"once, {_time(each.at)}"
        return [each.name, each.expert_id, when, "paused" if each.paused else _time(each.next_at)]

    _show(found, json, ["NAME", "EXPERT", "WHEN", "NEXT"], [row(each) for each in found])


def _show_runs(found: Sequence["ScheduleRun"], json: bool) -> None:
    rows = [
        [_time(run.due_at), run.outcome, run.error.message if run.error else run.session_id or ""]
        for run in found
    ]
    _show(found, json, ["DUE", "OUTCOME", "SESSION OR REASON"], rows)


def _show(
    found: Sequence["Schedule | ScheduleRun"], json: bool, heads: list[str], rows: list[list[str]]
) -> None:
    from retinue.cli.ui import display, records

    if json:
        for each in found:
            records.emit(dict(each))
    elif rows:
        display.print_table(heads, rows)
    else:
        display.say(display.terminal(stderr=True), "There are none.")


def _time(at: float | None) -> str:
    return "never" if at is None else f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M %Z}"
