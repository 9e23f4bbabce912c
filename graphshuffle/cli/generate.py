"""`graphshuffle generate`"""

from typing import Annotated

import graphshuffle
from graphshuffle.cli import options
from graphshuffle.cli.parsing import Argument, Option


def generate(
    shape: Annotated[str, Argument(metavar="SHAPE", help="mag (heterogeneous), products or papers.")],
    folder: Annotated[str, Argument(metavar="DIR", help="A new or empty folder.")],
    scale: Annotated[float, Option(metavar="X", help="Multiplies the numbers of nodes and edges.")] = 1.0,
    parts: Annotated[int, Option(metavar="K", help="Parts of the random assignment in DIR/assignment.")] = 8,
    chunks: Annotated[int, Option(metavar="N", help="Files for each array.")] = 8,
    format: Annotated[str | None, Option(metavar="F", help="Of the edge files: csv, parquet or numpy.")] = None,
    no_features: Annotated[bool, Option("--no-features", help="Write edges only.")] = False,
    seed: options.Seed = 0,
) -> None:
    """Write a seeded test graph and a random assignment."""
    nodes, edges = graphshuffle.generate(
        shape, folder, scale=scale, parts=parts, chunks=chunks, format=format, features=not no_features, seed=seed
    )
    print(f"Wrote {nodes:,} nodes and {edges:,} edges to {folder}")
