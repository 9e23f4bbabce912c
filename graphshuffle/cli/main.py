"""The program: its commands, and how it ends."""

from typing import Annotated, NoReturn

import typer

from graphshuffle.cli import assign, dgl_tools, generate, import_, plan, restore, run, verify
from graphshuffle.cli.ending import run_and_exit
from graphshuffle.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(run.run)
app.command()(assign.assign)
app.command()(plan.plan)
app.command()(verify.verify)
app.command()(generate.generate)
app.command("import")(import_.import_)
app.command()(restore.restore)
app.command()(dgl_tools.dgl_tools)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"graphshuffle {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _program(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Cut a large graph into DistDGL parts: fast, on many ranks, in bounded memory."""


def main() -> NoReturn:
    run_and_exit(lambda: app(prog_name="graphshuffle"))
