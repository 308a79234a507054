"""The `retinue` command. Its modules import what they need when they run, so that help is quick."""


def main() -> None:
    from retinue.cli.program import commands
    from retinue.cli.ui.text import guard_stdout

    guard_stdout()
    commands(prog_name="retinue")
