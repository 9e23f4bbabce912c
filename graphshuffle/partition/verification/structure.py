"""Checks what DistDGL relies on within one part. None of it needs the input's rows."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from graphshuffle.arrays import Array, spans
from graphshuffle.errors import VerificationError
from graphshuffle.io.columns import Column
from graphshuffle.io.dgl_layout import GRAPH_FORMAT_BITS, Tensor
from graphshuffle.io.dgl_reader import DglFile
from graphshuffle.io.dtypes import dtype_name
from graphshuffle.kernel import kernel
from graphshuffle.partition.verification.stored import Book, StoredPart

EdgeBlock = tuple[Array, Array, Array]  # Local sources, local destinations and local edge IDs.


def check_tensors(part: StoredPart, book: Book, features: Sequence[Column]) -> None:
    counts = np.diff(book.ranges[part.number]).reshape(-1).tolist()
    ids = {name: Tensor(np.dtype("<i8"), (count,)) for name, count in zip(book.items.types, counts, strict=True)}
    _check_shapes(part.original_ids[book.kind], ids)
    rows = {
        column.spec.key: Tensor(column.dtype, (counts[column.spec.type_id], *column.row_shape)) for column in features
    }
    _check_shapes(part.features[book.kind], rows)


def _check_shapes(file: DglFile, expected: Mapping[str, Tensor]) -> None:
    for name in sorted(file.slots.keys() ^ expected.keys()):
        raise VerificationError(f"{file.path}: {name!r} is {'missing' if name in expected else 'not in the input'}.")
    for name, (dtype, shape) in expected.items():
        found = file.slots[name].tensor
        # The drop-in for DGL's pipeline gives a lone column the shape (N, 1).
        if found.dtype != dtype or found.shape not in (shape, (*shape, 1) if len(shape) == 1 else shape):
            raise VerificationError(
                f"{file.path}: {name!r} is {dtype_name(found.dtype)} of shape {found.shape}; "
                f"expected {dtype_name(dtype)} of shape {shape}."
            )


def check_graph(part: StoredPart, nodes: Book, edges: Book, block_rows: int) -> None:
    graph, owned = part.graph, nodes.part_range(part.number)
    if graph.rows("node/_ID") < len(owned):
        raise VerificationError(f"{graph.path}: has {graph.rows('node/_ID')} nodes, but the part owns {len(owned)}.")
    _check_halo_ids(graph, nodes, owned, block_rows)
    for book in (nodes, edges):
        _check_attributes(graph, book, book.part_range(part.number), block_rows)
    for name in stored_formats(graph):
        _check_endpoints(graph, name, len(owned), block_rows)


def stored_formats(graph: DglFile) -> list[str]:
    return [name for name in GRAPH_FORMAT_BITS if f"{name}/src" in graph.slots or f"{name}/indptr" in graph.slots]


def _check_halo_ids(graph: DglFile, nodes: Book, owned: range, block_rows: int) -> None:
    last, done = -1, len(owned)
    for ids in graph.blocks("node/_ID", block_rows, start=done):
        fine = (
            (np.diff(ids, prepend=last) > 0) & (ids < nodes.items.total) & ((ids < owned.start) | (ids >= owned.stop))
        )
        if not fine.all():
            row = int(fine.argmin())
            raise VerificationError(
                f"{graph.path}: local node {done + row} has the _ID {ids[row]}, "
                "but the halo must be nodes of other parts, in ascending order."
            )
        last, done = int(ids[-1]), done + len(ids)


def _check_attributes(graph: DglFile, book: Book, owned: range, block_rows: int) -> None:
    names, done = ("_ID", "_TYPE", f"inner_{book.kind}"), 0
    for found in zip(*(graph.blocks(f"{book.kind}/{name}", block_rows) for name in names), strict=True):
        local = np.arange(done, done + len(found[0]))
        inner = local < len(owned)
        ids = np.where(inner, owned.start + local, found[0])
        for name, values, expected in zip(names, found, (ids, book.types_of(ids), inner), strict=True):
            if (wrong := np.flatnonzero(values != expected)[:1]).size:
                raise VerificationError(
                    f"{graph.path}: local {book.kind} {local[wrong][0]} has the {name} {values[wrong][0]}; "
                    f"expected {int(expected[wrong][0])}."
                )
        done += len(local)


def _check_endpoints(graph: DglFile, name: str, owned: int, block_rows: int) -> None:
    node_count = graph.rows("node/_ID")
    is_source = np.zeros(node_count // 8 + 1, np.uint8)
    for sources, destinations, ids in local_edges(graph, name, block_rows):
        fine = (sources.view(np.uint64) < node_count) & (destinations.view(np.uint64) < owned)
        if not fine.all():
            row = int(fine.argmin())
            raise VerificationError(
                f"{graph.path}: in {name}, local edge {ids[row]} runs from {sources[row]} to {destinations[row]}, "
                f"but the part has {node_count} nodes and owns the first {owned}."
            )
        _set_bits(sources, is_source)
    for start, stop in spans(owned, node_count, block_rows):
        bits = np.unpackbits(is_source[start // 8 : stop // 8 + 1], bitorder="little")[start % 8 :][: stop - start]
        if not bits.all():
            raise VerificationError(
                f"{graph.path}: in {name}, the halo's local node {start + bits.argmin()} is the source of no edge."
            )


def local_edges(graph: DglFile, name: str, block_rows: int) -> Iterator[EdgeBlock]:
    if name == "coo":
        done = 0
        for sources, destinations in zip(
            *(graph.blocks(f"coo/{end}", block_rows) for end in ("src", "dst")), strict=True
        ):
            yield sources, destinations, np.arange(done, done + len(sources))
            done += len(sources)
        return
    edge_count, last_key, last_id = graph.rows("edge/_ID"), -1, -1
    for keys, start, stop in _expanded_pointers(graph, name, block_rows):
        others, ids = (
            next(graph.blocks(f"{name}/{array}", stop - start, start, stop)) for array in ("indices", "eids")
        )
        ascending = (np.diff(keys, prepend=last_key) > 0) | (np.diff(ids, prepend=last_id) > 0)
        if not (fine := ascending & (ids.view(np.uint64) < edge_count)).all():
            raise VerificationError(
                f"{graph.path}: in {name}, the edge ID {ids[fine.argmin()]} at position {start + fine.argmin()} "
                "is out of range or out of order."
            )
        last_key, last_id = int(keys[-1]), int(ids[-1])
        yield (keys, others, ids) if name == "csr" else (others, keys, ids)


def _expanded_pointers(graph: DglFile, name: str, block_rows: int) -> Iterator[tuple[Array, int, int]]:
    """The node of each position from a start to a stop."""
    edge_count, node, end = graph.rows("edge/_ID"), -1, 0
    for ends in graph.blocks(f"{name}/indptr", block_rows):
        pointers = np.concatenate([[end], ends])
        if (np.diff(pointers) < 0).any() or ends[-1] > edge_count or (node < 0 and ends[0]):
            raise VerificationError(f"{graph.path}: in {name}, indptr does not rise from 0 to {edge_count}.")
        for start, stop in spans(end, int(ends[-1]), block_rows):
            yield np.repeat(np.arange(node, node + len(ends)), np.diff(pointers.clip(start, stop))), start, stop
        node, end = node + len(ends), int(ends[-1])
    if end != edge_count:
        raise VerificationError(f"{graph.path}: in {name}, indptr ends at {end}, but there are {edge_count} edges.")


@kernel
def _set_bits(positions: Array, bits: Array) -> None:
    for position in positions:
        bits[position >> 3] |= 1 << (position & 7)
