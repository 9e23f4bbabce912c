"""What a run is asked to do, checked once."""

from collections.abc import Collection
from dataclasses import dataclass

from graphshuffle.errors import InputError
from graphshuffle.io.dgl_layout import GRAPH_FORMAT_BITS
from graphshuffle.partition.assignment.choice import DEFAULT_BALANCE, DEFAULT_IMBALANCE, ChoiceSettings

FORMATS = ("dgl",)
LOOKUP_MODES = ("auto", "sharded", "replicated")


@dataclass(frozen=True)
class RunSettings(ChoiceSettings):
    input: str
    out: str = ""
    lookup: str = "auto"
    format: str = "dgl"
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
        super().__post_init__()
        if self.assignment is not None and (self.balance, self.imbalance) != (DEFAULT_BALANCE, DEFAULT_IMBALANCE):
            raise InputError("--balance and --imbalance steer the choice of parts. Use --parts K, not --assignment.")
        check_choice("--format", self.format, FORMATS)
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
