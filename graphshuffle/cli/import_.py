"""`graphshuffle import`"""

import sys
from typing import Annotated, Any

import graphshuffle
from graphshuffle.cli.parsing import Argument, Option, takes

_MAX_LISTED_TYPES = 20


def import_(
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="An edge list or a quoted glob, a description file, or a dataset."),
    ],
    folder: Annotated[str, Argument(metavar="DIR", help="The folder for the chunked graph.")],
    format: Annotated[str, takes("F", "edges, triples, description, matrix-market, metis, ogb or tu.")] = "auto",
    columns: Annotated[
        str | None,
        takes("LIST", "source,destination or source,relation,destination: names, or positions from 0."),
    ] = None,
    node_types: Annotated[str | None, takes("A,B", "The types of an edge list's sources and destinations.")] = None,
    reverse: Annotated[bool, Option("--reverse", help="Add each edge's reverse.")] = False,
    drop_loops: Annotated[bool, Option("--drop-loops", help="Drop edges from a node to itself.")] = False,
    drop_repeats: Annotated[bool, Option("--drop-repeats", help="Keep the first of equal edges.")] = False,
    repeated_nodes: Annotated[str, takes("WHAT", "Keys listed twice: refuse (the default) or first.")] = "refuse",
    unknown_nodes: Annotated[
        str, takes("WHAT", "Edges to unlisted nodes: refuse (the default), add or drop.")
    ] = "refuse",
    fill: Annotated[float | None, takes("NUMBER", "The value of empty feature cells, such as 0 or nan.")] = None,
    separator: Annotated[str | None, takes("C", "One character, tab or space.")] = None,
    header: Annotated[bool | None, Option("--header/--no-header", help="Whether columns have names.")] = None,
    comment: Annotated[str | None, takes("C", "The character that starts a comment line, or none.")] = None,
    decimal: Annotated[str | None, takes("C", "The mark before decimals: . or ,")] = None,
    encoding: Annotated[str | None, takes("NAME", "For text that is not UTF-8 and has no byte-order mark.")] = None,
    memory: Annotated[str | None, takes("SIZE", "The whole resident size, such as 2GB.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the import that DIR holds.")] = False,
) -> None:
    """Turn edge lists, tables or a dataset into a chunked graph.

    The format, the columns and the way text is written are detected and printed.
    """
    choices: dict[str, Any] = {
        "format": format,
        "repeated_nodes": repeated_nodes,
        "unknown_nodes": unknown_nodes,
    }
    imported = graphshuffle.import_graph(
        source,
        folder,
        columns=columns or (),
        node_types=node_types or (),
        reverse=reverse,
        drop_loops=drop_loops,
        drop_repeats=drop_repeats,
        fill=fill,
        separator=separator,
        header=header,
        comment=comment,
        decimal=decimal,
        encoding=encoding,
        memory=memory,
        overwrite=overwrite,
        on_note=lambda note: print(note, file=sys.stderr),
        **choices,
    )
    if 2 < len(imported.nodes) + len(imported.edges) <= _MAX_LISTED_TYPES:
        for name, count in (imported.nodes | imported.edges).items():
            print(f"{count:>15,}  {name}")
    print(f"Wrote {_total(imported.nodes, 'nodes')} and {_total(imported.edges, 'edges')} to {folder}.")


def _total(counts: dict[str, int], noun: str) -> str:
    return f"{sum(counts.values()):,} {noun}" + (f" of {len(counts):,} types" if len(counts) > 1 else "")
