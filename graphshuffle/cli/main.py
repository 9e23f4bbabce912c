"""The program: its commands, and how it ends."""

import importlib
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from graphshuffle.cli.ending import run_and_exit
from graphshuffle.version import __version__

# Each has a module here, which holds a function of the module's name.
_MODULES = (
    *("run", "assign", "plan", "verify", "inspect", "generate", "import_", "restore"),
    *("export", "train", "trees", "dgl_tools"),
)
COMMANDS = {module.rstrip("_").replace("_", "-"): module for module in _MODULES}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"graphshuffle {__version__}")
        raise typer.Exit


def _program(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Cut a large graph into parts for distributed training: fast, on many ranks, in bounded memory."""


def make_app(names: Sequence[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(_program)
    for name in names:
        app.command(name)(getattr(importlib.import_module(f"graphshuffle.cli.{COMMANDS[name]}"), COMMANDS[name]))
    return app


def main() -> NoReturn:
    asked = [name for name in sys.argv[1:2] if name in COMMANDS]  # The others would only slow its start.
    run_and_exit(lambda: make_app(asked or list(COMMANDS))(prog_name="graphshuffle"))
