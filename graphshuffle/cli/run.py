"""`graphshuffle run`"""

from typing import Annotated, Any

import graphshuffle
from graphshuffle.cli import options
from graphshuffle.cli.ending import speaks
from graphshuffle.cli.parsing import Argument, Option


def run(
    input: options.Input,
    out: Annotated[str, Argument(metavar="OUT", help="The folder for the parts.")],
    assignment: options.Assignment = None,
    parts: options.Parts = None,
    method: options.Method = None,
    balance: options.Balance = "nodes",
    imbalance: options.Imbalance = "3%",
    seed: options.Seed = 0,
    format: Annotated[str, Option(metavar="F", help="The output format: dgl, graphbolt or arrays.")] = "dgl",
    graph_formats: Annotated[
        str, Option(metavar="LIST", help="How edges are stored: a comma list of coo, csc and csr.")
    ] = "coo",
    halo_hops: Annotated[int, Option(metavar="N", help="Each part holds the incoming edges within N hops.")] = 1,
    outgoing_edges: Annotated[
        bool, Option("--outgoing-edges", help="Each part also holds all edges that leave it.")
    ] = False,
    trainers_per_part: Annotated[int, Option(metavar="N", help="Add trainer_id, which splits each part in N.")] = 1,
    columns: Annotated[
        str | None, Option(metavar="LIST", help="Keep only these features, as name or type/name.")
    ] = None,
    cast: Annotated[
        str | None, Option(metavar="LIST", help="float16, bfloat16 or float32 for all floats, or such as feat=float16.")
    ] = None,
    store_eids: Annotated[
        bool, Option("--store-eids/--no-store-eids", help="In GraphBolt parts, store edge IDs, as by default.")
    ] = True,
    store_inner_node: Annotated[
        bool, Option("--store-inner-node", help="In GraphBolt parts, mark owned nodes.")
    ] = False,
    store_inner_edge: Annotated[
        bool, Option("--store-inner-edge", help="In GraphBolt parts, mark owned edges.")
    ] = False,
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
    """Shuffle a chunked graph into parts."""
    summary = graphshuffle.run(**as_keywords(locals()), progress=True)
    if speaks():
        from graphshuffle.cli import tables

        tables.print_parts(summary, out)
        if profile is not None:
            tables.print_profile(profile)


def as_keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """Every other flag has the name of an argument of `graphshuffle.run`."""
    return {name: value for name, value in flags.items() if name != "no_fsync"} | {"fsync": not flags["no_fsync"]}
