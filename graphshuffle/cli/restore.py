"""`graphshuffle restore`"""

from typing import Annotated

import graphshuffle
from graphshuffle.cli.parsing import Argument, Option


def restore(
    out: Annotated[str, Argument(metavar="OUT", help="The folder of parts.")],
    results: Annotated[
        str, Argument(metavar="RESULTS", help="Rows in shuffled order: a file, a folder or a quoted glob.")
    ],
    target: Annotated[str, Argument(metavar="TARGET", help="The .npy, .parquet or .csv file to write.")],
    type: Annotated[str | None, Option(metavar="T", help="The node or edge type, if there are several.")] = None,
    name: Annotated[str | None, Option(metavar="N", help="The tensor or column, if the files hold several.")] = None,
    raw_ids: Annotated[str | None, Option(metavar="DIR", help="Key rows by raw ID, from this import.")] = None,
    memory: Annotated[str | None, Option(metavar="SIZE", help="The whole resident size, such as 2GB.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace TARGET.")] = False,
) -> None:
    """Put results back in original order, or under their raw IDs."""
    rows = graphshuffle.restore(
        out, results, target, type=type, name=name, raw_ids=raw_ids, memory=memory, overwrite=overwrite
    )
    print(f"Wrote {rows:,} rows to {target}, {'keyed by raw ID' if raw_ids else 'in original order'}.")
