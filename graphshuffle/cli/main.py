"""The program and its commands."""

import functools
import importlib
import sys
from typing import Any, NoReturn

import click

from graphshuffle.cli.ending import run_and_exit, stand_alone
from graphshuffle.cli.parsing import command_of
from graphshuffle.version import __version__

_COMMANDS = "run assign plan verify inspect generate import restore export train trees dgl-tools".split()  # noqa: SIM905


class _Commands(click.Group):
    """Each has a module here, with a function of the module's name. Only the one asked for is loaded."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = "import_" if cmd_name == "import" else cmd_name.replace("-", "_")
        function = getattr(importlib.import_module(f"graphshuffle.cli.{module}"), module)

        @functools.wraps(function)
        def call(**flags: Any) -> None:
            if flags.get("ranks", 1) == 1:  # A command without --ranks never joins other ranks.
                stand_alone()
            function(**flags)

        return command_of(cmd_name, call)


@click.group("graphshuffle", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="graphshuffle %(version)s", help="Print the version.")
def program() -> None:
    """Cut a large graph into parts for distributed training: fast, on many ranks, in bounded memory."""


def _run() -> None:
    """click's own ending would give an interrupt the status 1."""
    try:
        sys.exit(program.main(prog_name="graphshuffle", standalone_mode=False))
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)


def main() -> NoReturn:
    run_and_exit(_run)
