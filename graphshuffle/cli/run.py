"""`graphshuffle run`"""

from typing import Annotated

from typer import Argument, Option

import graphshuffle
from graphshuffle.cli import options
from graphshuffle.cli.ending import speaks


def run(
    input: options.Input,
    out: Annotated[str, Argument(metavar="OUT", help="The folder for the parts.")],
    assignment: options.Assignment = None,
    parts: options.Parts = None,
    method: options.Method = None,
    balance: options.Balance = "nodes",
    imbalance: options.Imbalance = "3%",
    seed: options.Seed = 0,
    format: options.Format = "dgl",
    graph_formats: options.GraphFormats = "coo",
    ranks: options.Ranks = None,
    memory: options.Memory = None,
    max_message: options.MaxMessage = "2GB",
    lookup: options.Lookup = "auto",
    scratch: options.Scratch = None,
    profile: Annotated[str | None, Option(metavar="FILE", help="Write time and memory by rank and stage.")] = None,
    resume: Annotated[bool, Option("--resume", help="Keep the finished work of an interrupted run.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the parts that OUT holds.")] = False,
    no_fsync: Annotated[bool, Option("--no-fsync", help="Do not wait for the parts to reach the disk.")] = False,
) -> None:
    """Shuffle a chunked graph into DistDGL parts."""
    summary = graphshuffle.run(
        input,
        out,
        assignment=assignment,
        parts=parts,
        method=method,
        balance=balance,
        imbalance=imbalance,
        seed=seed,
        format=format,
        graph_formats=graph_formats,
        ranks=ranks,
        memory=memory,
        max_message=max_message,
        lookup=lookup,
        scratch=scratch,
        profile=profile,
        resume=resume,
        overwrite=overwrite,
        fsync=not no_fsync,
        progress=True,
    )
    if speaks():
        from graphshuffle.cli import tables

        tables.print_parts(summary, out)
        if profile is not None:
            tables.print_profile(profile)
