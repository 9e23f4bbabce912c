"""`graphshuffle plan`"""

import dataclasses
import json
from typing import Annotated

from typer import Option

import graphshuffle
from graphshuffle.cli import options
from graphshuffle.cli.ending import speaks
from graphshuffle.sizes import format_size


def plan(
    input: options.Input,
    assignment: options.Assignment = None,
    parts: options.Parts = None,
    method: options.Method = None,
    balance: options.Balance = "nodes",
    imbalance: options.Imbalance = "3%",
    format: options.Format = "dgl",
    graph_formats: options.GraphFormats = "coo",
    ranks: Annotated[int | None, Option(metavar="N", help="Plan for N ranks. None is started.")] = None,
    memory: options.Memory = None,
    lookup: options.Lookup = "auto",
    as_json: Annotated[bool, Option("--json", help="Print JSON, with sizes in bytes.")] = False,
    # Run's other options change no estimate. They are taken so that a command line can be tried as it is.
    seed: Annotated[int, Option(hidden=True)] = 0,
    max_message: Annotated[str, Option(hidden=True)] = "",
    scratch: Annotated[str, Option(hidden=True)] = "",
    no_fsync: Annotated[bool, Option("--no-fsync", hidden=True)] = False,
) -> None:
    """Estimate the memory, disk and traffic of a run, without starting it."""
    needs = graphshuffle.plan(
        input,
        assignment=assignment,
        parts=parts,
        method=method,
        balance=balance,
        imbalance=imbalance,
        format=format,
        graph_formats=graph_formats,
        ranks=ranks,
        memory=memory,
        lookup=lookup,
    )
    if not speaks():
        return
    if as_json:
        print(json.dumps(dataclasses.asdict(needs), indent=1))
        return
    lines = {
        "ranks": needs.ranks,
        "parts": needs.parts,
        "method": needs.method,
        "memory per rank": f"{format_size(needs.memory_bytes)} of a budget of {format_size(needs.budget_bytes)}",
        "scratch disk": format_size(needs.scratch_bytes),
        "output disk": format_size(needs.output_bytes),
        "network traffic": format_size(needs.network_bytes),
        "lookup": needs.lookup,
    }
    print("\n".join(f"{name:<17}{value}" for name, value in lines.items()))
