"""What the parts are to hold, and in which format. `metadata.json` records it."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from graphshuffle import limits
from graphshuffle.errors import InputError
from graphshuffle.io.dgl_layout import GRAPH_FORMAT_BITS
from graphshuffle.io.dtypes import CASTS
from graphshuffle.options import check_choice, check_range, expect, listed

FORMATS = ("dgl", "graphbolt", "arrays")
TRAINER_ID = "trainer_id"


@dataclass(frozen=True)
class Contents:
    format: str = "dgl"
    graph_formats: tuple[str, ...] = ("coo",)
    halo_hops: int = 1
    outgoing_edges: bool = False
    trainers_per_part: int = 1
    columns: tuple[str, ...] | None = None  # None keeps all.
    cast: tuple[str, ...] = ()  # Each is `dtype` or `column=dtype`.
    store_eids: bool = True
    store_inner_node: bool = False
    store_inner_edge: bool = False

    def __post_init__(self) -> None:
        check_choice("--format", self.format, FORMATS)
        for name in self.graph_formats or ("",):
            check_choice("--graph-formats", name, GRAPH_FORMAT_BITS)
        if self.format == "arrays" and "csr" in self.graph_formats:  # For GraphBolt, DGL ignores it too.
            raise InputError("--format arrays stores CSC only. Leave csr out of --graph-formats.")
        check_range("--halo-hops", self.halo_hops, 1, limits.MAX_HALO_HOPS)
        check_range("--trainers-per-part", self.trainers_per_part, 1, limits.MAX_PARTS)
        for entry in self.cast:
            check_choice("--cast", entry.rpartition("=")[2], CASTS)
        if self.format != "graphbolt" and not self.store_eids:
            raise InputError(f"--no-store-eids is for --format graphbolt. The format {self.format} needs edge IDs.")

    @property
    def has_halo_edges(self) -> bool:
        """Whether a part also holds copies of edges that other parts own."""
        return self.outgoing_edges or self.halo_hops > 1

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Contents":
        values: dict[str, Any] = {field.name: saved[field.name] for field in dataclasses.fields(cls)}
        values |= {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
        return cls(**values)


def parse_graph_formats(names: str | Collection[str]) -> tuple[str, ...]:
    return tuple(sorted({name.lower() for name in listed(names)}))


def parse_cast(cast: str | Mapping[str, str] | None) -> tuple[str, ...]:
    """From `float16`, `feat=float16,text=bfloat16` or a mapping of columns to dtypes."""
    expect(cast is None or isinstance(cast, Collection), "--cast", cast, 'a name, such as "float16"')
    if isinstance(cast, Mapping):
        return listed([f"{column}={dtype}" for column, dtype in cast.items()])
    return listed(["=".join(word.strip() for word in entry.split("=")) for entry in listed(cast or ())])
