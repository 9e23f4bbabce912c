"""The rows that are compared: as the input has them, and as the output has them. Keys are original IDs."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphshuffle.arrays import Array, id_dtype, prefix_sums, spans
from graphshuffle.io.columns import Column
from graphshuffle.io.metadata import ChunkedGraph
from graphshuffle.partition.inputs import Features, read_edges
from graphshuffle.partition.survey import Deal
from graphshuffle.partition.verification.digests import Rows, Side
from graphshuffle.partition.verification.stored import Book, StoredPart
from graphshuffle.partition.verification.structure import local_edges
from graphshuffle.runtime import pump
from graphshuffle.runtime.budget import Pace
from graphshuffle.runtime.communicator import Message
from graphshuffle.runtime.job import Job
from graphshuffle.runtime.paged import PagedArray
from graphshuffle.runtime.scratch import Scratch

ID_ROW_BYTES = 64  # A row of IDs, with the arrays that are made from it.


@dataclass(frozen=True)
class InputSide:
    job: Job
    pace: Pace
    scratch: Scratch

    def all_nodes(self, count: int) -> Side:
        def rows() -> Iterator[Rows]:
            for start, stop in list(spans(0, count, self.pace.rows(ID_ROW_BYTES)))[
                self.job.comm.rank :: self.job.comm.size
            ]:
                yield Rows(np.arange(start, stop), np.empty((stop - start, 0), np.int64), "")

        return [rows]

    def ids(self, deal: Deal, read: Callable[[int, int, str], Iterable[Array]]) -> Side:
        """Rows of IDs, keyed across all types. Text is read once first, to learn where each piece starts."""
        comm, block_rows = self.job.comm, self.pace.rows(ID_ROW_BYTES)
        counts, mine = np.zeros(len(deal.pieces), np.int64), deal.mine(comm.rank)

        def count(index: int) -> None:
            counts[index] = deal.pieces[index].cut.rows or sum(map(len, read(index, block_rows, self.scratch.folder)))

        pump.for_each(comm, mine, count, self.pace.threads)
        deal.check_row_counts(counts := comm.total(counts))
        starts = prefix_sums(counts).tolist()

        def rows(index: int) -> Iterator[Rows]:
            return _keyed(read(index, block_rows, self.scratch.folder), starts[index], deal.pieces[index].chunk.path)

        return [partial(rows, index) for index in mine]

    def edges(self, graph: ChunkedGraph, deal: Deal) -> Side:
        return self.ids(
            deal, lambda index, block_rows, folder: read_edges(graph, deal.pieces[index], block_rows, folder)
        )

    def features(self, features: Features, book: Book) -> dict[Column, Side]:
        type_starts, sides = (
            prefix_sums(book.items.counts).tolist(),
            {column: list[Callable[[], Iterable[Rows]]]() for column in features.columns},
        )

        def rows(index: int) -> Iterator[Rows]:
            piece = features.deal.pieces[index]
            blocks = piece.read_rows(self.pace.rows(piece.column.row_bytes + ID_ROW_BYTES), self.scratch.folder)
            return _keyed(blocks, type_starts[piece.column.spec.type_id] + features.first_rows[index], piece.chunk.path)

        for index in features.deal.mine(self.job.comm.rank):
            sides[features.deal.pieces[index].column].append(partial(rows, index))
        return dict(sides)


def _keyed(blocks: Iterable[Array], first: int, place: str) -> Iterator[Rows]:
    for block in blocks:
        yield Rows(np.arange(first, first + len(block)), block, place)
        first += len(block)


@dataclass(frozen=True)
class OutputSide:
    job: Job
    pace: Pace
    scratch: Scratch
    parts: Sequence[StoredPart]
    table_bytes: int  # The memory that any one lookup table may take before it goes to disk.

    def nodes(self, book: Book, with_parts: bool) -> Side:
        def rows(part: StoredPart) -> Iterator[Rows]:
            for indices in self._indices(part, book):
                yield Rows(
                    indices, np.full((len(indices), int(with_parts)), part.number), part.original_ids["node"].path
                )

        return [partial(rows, part) for part in self.parts]

    def feature(self, book: Book, column: Column) -> Side:
        def rows(part: StoredPart) -> Iterator[Rows]:
            file, block_rows = part.features[book.kind], self.pace.rows(column.row_bytes + ID_ROW_BYTES)
            indices = part.indices(book, column.spec.type_id, block_rows)
            for keys, values in zip(indices, file.blocks(column.spec.key, block_rows), strict=True):
                yield Rows(keys, values, file.path)
                self.job.monitor.advance(values.nbytes)

        return [partial(rows, part) for part in self.parts]

    def node_table(self, book: Book) -> PagedArray:
        """Collective. Every rank learns the original node behind every shuffle-global ID."""
        comm, table = self.job.comm, self._table(book.items.total, book.items.total)

        def send(part: StoredPart) -> Iterator[dict[int, Message]]:
            start = book.part_range(part.number).start
            for indices in self._indices(part, book):
                yield dict.fromkeys(range(comm.size), Message(indices.astype(table.dtype), np.array([start])))
                start += len(indices)

        pump.scatter(
            comm,
            self.parts,
            send,
            lambda _, got: table.write(int(got.head[0]), got.body.view(table.dtype)),
            self.pace.threads,
        )
        return table

    def edges(self, book: Book, name: str, node_table: PagedArray, node_count: int) -> Side:
        block_rows = self.pace.rows(ID_ROW_BYTES)

        def rows(part: StoredPart) -> Iterator[Rows]:
            graph = part.graph
            known = map(node_table.take, graph.blocks("node/_ID", block_rows))
            with (
                self._filled(graph.rows("node/_ID"), node_count, known) as nodes,
                self._filled(graph.rows("edge/_ID"), book.items.total, self._indices(part, book)) as edges,
            ):
                for sources, destinations, ids in local_edges(graph, name, block_rows):
                    endpoints = np.stack([nodes.take(sources), nodes.take(destinations)], axis=1, dtype=np.int64)
                    yield Rows(edges.take(ids).astype(np.int64), endpoints, f"{graph.path} ({name})")
                    self.job.monitor.advance(len(ids))

        return [partial(rows, part) for part in self.parts]

    def _indices(self, part: StoredPart, book: Book) -> Iterator[Array]:
        for type_id in np.flatnonzero(np.diff(book.ranges[part.number]).reshape(-1)).tolist():
            yield from part.indices(book, type_id, self.pace.rows(ID_ROW_BYTES))

    def _table(self, length: int, value_count: int) -> PagedArray:
        dtype = np.dtype(id_dtype(value_count))
        return self.scratch.array(length, dtype, on_disk=length * dtype.itemsize > self.table_bytes)

    @contextlib.contextmanager
    def _filled(self, length: int, value_count: int, blocks: Iterable[Array]) -> Iterator[PagedArray]:
        with contextlib.closing(self._table(length, value_count)) as table:
            start = 0
            for block in blocks:
                table.write(start, block)
                start += len(block)
            yield table
