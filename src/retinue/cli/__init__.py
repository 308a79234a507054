"""The `retinue` command. Its modules import what they need when they run, so that help is quick."""


def main() -> None:
    from retinue.cli.commands import commands

    commands(prog_name="retinue")
