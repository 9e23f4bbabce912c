"""`graphshuffle export`"""

from typing import Annotated

from graphshuffle.cli import options
from graphshuffle.cli.ending import speaks
from graphshuffle.cli.parsing import Argument, Option


def export(
    out: Annotated[str, Argument(metavar="OUT", help="The folder of parts.")],
    folder: Annotated[str, Argument(metavar="DIR", help="Where the databases train, valid and test go.")],
    fanouts: Annotated[
        str | None, Option(metavar="LIST", help="Edges of each type for each node, hop by hop; -1 for all. Else 10,5.")
    ] = None,
    type: Annotated[str | None, Option(metavar="T", help="The node type to sample from, if several fit.")] = None,
    label: Annotated[
        str | None, Option(metavar="NAME", help="The feature to predict, or none. Else label or graph_label.")
    ] = None,
    features: Annotated[
        str | None, Option(metavar="LIST", help="Keep only these features, or none. Else all but labels and masks.")
    ] = None,
    split: Annotated[
        str | None, Option(metavar="SHARES", help="Draw the splits, such as 0.8,0.1,0.1, instead of using the masks.")
    ] = None,
    seed: options.Seed = 0,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the databases that DIR holds.")] = False,
) -> None:
    """Write LMDB databases of samples, for Lightning.

    A sample is a node's neighbourhood. If the nodes have a graph_id and no --fanouts are given, it is a whole graph.
    """
    from graphshuffle.train import samples

    if not speaks():
        return
    counts = samples.export(
        out,
        folder,
        fanouts=fanouts,
        type=type,
        label=label,
        features=features,
        split=split,
        seed=seed,
        overwrite=overwrite,
        progress=True,
    )
    written = ", ".join(f"{count:,} in {stage}" for stage, count in counts.items())
    print(f"Wrote {sum(counts.values()):,} samples to {folder}: {written}.")
