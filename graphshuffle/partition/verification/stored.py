"""An output as it lies on the disk: its partition book, and the parts that this rank checks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphshuffle import limits
from graphshuffle.arrays import Array, prefix_sums
from graphshuffle.errors import InputError, VerificationError
from graphshuffle.io import dgl_reader, storage
from graphshuffle.io.dgl_reader import DglFile
from graphshuffle.io.metadata import ChunkedGraph, Items, Kind, read_json
from graphshuffle.partition.output import documents, files
from graphshuffle.runtime.communicator import Communicator


@dataclass(frozen=True)
class Book:
    """The ID ranges of the nodes, or of the edges."""

    kind: Kind
    items: Items
    ranges: Array  # [part, type] is [start, end).

    def part_range(self, part: int) -> range:
        return range(int(self.ranges[part, 0, 0]), int(self.ranges[part, -1, 1])) if self.ranges.size else range(0)

    def types_of(self, shuffle_ids: Array) -> Array:
        types: Array = self.ranges[:, :, 1].reshape(-1).searchsorted(shuffle_ids, "right") % len(self.items.types)
        return types

    def name(self, index: int) -> str:
        """How messages name the item whose original ID plus the counts of earlier types is `index`."""
        starts = prefix_sums(self.items.counts)
        type_id = int(starts.searchsorted(index, "right")) - 1
        return f"{self.kind} {index - starts[type_id]} of {self.items.types[type_id]!r}"


@dataclass(frozen=True)
class StoredPart:
    number: int
    graph: DglFile
    features: dict[Kind, DglFile]
    original_ids: dict[Kind, DglFile]

    def indices(self, book: Book, type_id: int, block_rows: int) -> Iterator[Array]:
        """The original IDs of one type's owned items, checked, plus the counts of earlier types."""
        file, name, count = self.original_ids[book.kind], book.items.types[type_id], book.items.counts[type_id]
        offset = sum(book.items.counts[:type_id])
        for ids in file.blocks(name, block_rows):
            if (wrong := ids[ids.view(np.uint64) >= count]).size:
                raise VerificationError(f"{file.path}: holds the ID {wrong[0]} for {name!r}, whose count is {count}.")
            yield ids + offset


def read_config(out: str) -> dict[str, Any]:
    path = storage.join(out, files.METADATA)
    if not storage.status(path):
        raise InputError(f"{path}: no such file, so {out} holds no finished parts. Check the path, or finish the run.")
    try:
        config = read_json(path, documents.MAX_DOCUMENT_BYTES)
    except InputError as error:
        raise VerificationError(str(error)) from None
    if "node_type" in config:
        raise InputError(f"{path} describes a chunked graph, not parts. Give INPUT first, then OUT.")
    if type(config.get("num_parts")) is not int or not 1 <= config["num_parts"] <= limits.MAX_PARTS:
        raise VerificationError(f'{path}: "num_parts" is {config.get("num_parts")!r}; expected a count of parts.')
    return config


def read_books(out: str, config: dict[str, Any], graph: ChunkedGraph) -> tuple[Book, Book]:
    path = storage.join(out, files.METADATA)
    expected: dict[str, object] = {"graph_name": graph.name, "num_nodes": graph.nodes.total}
    expected["num_edges"] = graph.edges.total
    for key, items in (("ntypes", graph.nodes), ("etypes", graph.edges)):
        expected[key] = {name: type_id for type_id, name in enumerate(items.types)}
    expected |= {f"part-{part}": documents.part_entry(part) for part in range(config["num_parts"])}
    for key, value in expected.items():
        if config.get(key) != value:
            raise VerificationError(f'{path}: "{key}" is {config.get(key)!r}; expected {value!r}.')
    return _book(path, config, "node", graph.nodes), _book(path, config, "edge", graph.edges)


def _book(path: str, config: dict[str, Any], kind: Kind, items: Items) -> Book:
    key, parts = f"{kind}_map", config["num_parts"]
    try:
        by_type = np.array([config[key][name] for name in items.types], np.int64).reshape(len(items.types), parts, 2)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise VerificationError(f'{path}: "{key}" must give each {kind} type one range for each part.') from None
    ranges = np.ascontiguousarray(by_type.transpose(1, 0, 2))
    counts = ranges[:, :, 1] - ranges[:, :, 0]
    if (wrong := np.argwhere((counts < 0) | (ranges[:, :, 0] != prefix_sums(counts)[:-1].reshape(counts.shape)))).size:
        part, type_id = wrong[0]
        raise VerificationError(
            f'{path}: in "{key}", the range {ranges[part, type_id].tolist()} of {items.types[type_id]!r} '
            f"in part {part} does not follow the one before it."
        )
    for name, count, found in zip(items.types, items.counts, counts.sum(axis=0).tolist(), strict=True):
        if found != count:
            raise VerificationError(f'{path}: "{key}" gives {name!r} {found} {kind}s, but the input has {count}.')
    return Book(kind, items, ranges)


def own_parts(comm: Communicator, out: str, parts: int) -> list[int]:
    """Each part is checked by one of the ranks that have it, so hosts need share no disk."""
    names = storage.names_in(out)
    present = np.stack(comm.allgather(np.array([files.part_folder(part) in names for part in range(parts)])))
    own = []
    for part in range(parts):
        holders = np.flatnonzero(present[:, part])
        if not len(holders):
            raise VerificationError(f"{storage.join(out, files.part_folder(part))}: this part is missing.")
        if holders[part % len(holders)] == comm.rank:
            own.append(part)
    return own


def part_file(out: str, part: int, name: str) -> str:
    path = storage.join(out, f"{files.part_folder(part)}/{name}")
    if not storage.status(path):
        raise VerificationError(f"{path}: this file is missing.")
    return path


def open_part(out: str, part: int, edges: Book) -> StoredPart:
    def tensors(name: str) -> DglFile:
        return dgl_reader.open_tensors(part_file(out, part, name))

    return StoredPart(
        part,
        dgl_reader.open_graph(part_file(out, part, files.GRAPH), len(edges.part_range(part))),
        {"node": tensors(files.NODE_FEATURES), "edge": tensors(files.EDGE_FEATURES)},
        {"node": tensors(files.ORIGINAL_NODE_IDS), "edge": tensors(files.ORIGINAL_EDGE_IDS)},
    )
