"""The `retinue` command. Its modules import what they need when they run, so that help is quick."""

import gc

# Python's default of 700 makes it walk all that the SDKs define, again and again, as they load.
ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def main() -> None:
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    from retinue.cli.program import commands
    from retinue.cli.ui.text import guard_stdout

    guard_stdout()
    commands(prog_name="retinue")
