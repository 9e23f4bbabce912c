"""What a run is asked to do, checked once."""

from collections.abc import Collection
from dataclasses import dataclass

from graphshuffle import limits
from graphshuffle.errors import InputError
from graphshuffle.io.dgl_layout import GRAPH_FORMAT_BITS

LOOKUP_MODES = ("auto", "sharded", "replicated")
METHODS = ("random", "range")


@dataclass(frozen=True)
class RunSettings:
    input: str
    out: str = ""
    assignment: str | None = None
    parts: int | None = None
    method: str | None = None
    seed: int = 0
    lookup: str = "auto"
    graph_formats: tuple[str, ...] = ("coo",)
    profile: str | None = None
    resume: bool = False
    overwrite: bool = False
    fsync: bool = True
    # For the stand-ins of DGL's scripts.
    keep_column_axis: bool = False
    graph_name: str | None = None
    stated_parts: int | None = None

    def __post_init__(self) -> None:
        if (self.assignment is None) == (self.parts is None):
            raise InputError("Give either --assignment DIR, or --parts K to have the parts chosen.")
        if self.assignment is not None and self.method is not None:
            raise InputError("--method chooses the parts, so it cannot go with --assignment. Use --parts K with it.")
        if self.parts is not None and not 1 <= self.parts <= limits.MAX_PARTS:
            raise InputError(f"--parts is {self.parts}; expected 1 to {limits.MAX_PARTS}.")
        if not 0 <= self.seed < 2**31:
            raise InputError(f"--seed is {self.seed}; expected 0 to {2**31 - 1}.")
        if self.method is not None:
            check_choice("--method", self.method, METHODS)
        check_choice("--lookup", self.lookup, LOOKUP_MODES)
        for name in self.graph_formats or ("",):
            check_choice("--graph-formats", name, GRAPH_FORMAT_BITS)


def check_choice(flag: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{flag} has the value {value!r}; expected one of {', '.join(choices)}.")


def parse_graph_formats(names: str | Collection[str]) -> tuple[str, ...]:
    """From a list or a comma list, in any order."""
    listed = names.split(",") if isinstance(names, str) else names
    return tuple(sorted({name.strip().lower() for name in listed}))
