"""The arguments and options that several commands share."""

from typing import Annotated

from graphshuffle.cli.parsing import Argument, Option

Input = Annotated[str, Argument(metavar="INPUT", help="A chunked graph's folder, or its metadata file.")]
Assignment = Annotated[str | None, Option(metavar="DIR", help="A folder, or one file, with the part of every node.")]
Parts = Annotated[int | None, Option(metavar="K", help="Choose K parts, instead of reading an assignment.")]
Method = Annotated[
    str | None, Option(metavar="M", help="auto (the default), metis, stream, kaminpar, random or range.")
]
Balance = Annotated[
    str,
    Option(metavar="WHAT", help="Spread these evenly too: a comma list of edges, types and masks, such as train_mask."),
]
Imbalance = Annotated[str, Option(metavar="SHARE", help="How far above the mean a part may be.")]
Seed = Annotated[int, Option(metavar="S", help="The same seed gives the same result.")]
Ranks = Annotated[int | None, Option(metavar="N", help="Start N local ranks. Not needed under a launcher.")]
Memory = Annotated[
    str | None,
    Option(metavar="SIZE", help="Each rank's whole resident size, such as 600MB. By default, a share of what is free."),
]
MaxMessage = Annotated[str, Option(metavar="SIZE", help="No message between ranks is larger.")]
Lookup = Annotated[str, Option(metavar="MODE", help="Where the ID table lives: auto, sharded or replicated.")]
Scratch = Annotated[str | None, Option(metavar="DIR", help="Where temporary files go. A fast local disk is best.")]
