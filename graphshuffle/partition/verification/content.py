"""Checks every node, edge and feature row of an output against the input."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphshuffle.errors import VerificationError
from graphshuffle.io.dgl_layout import GRAPH_FORMAT_BITS
from graphshuffle.partition.assignment.source import Assignment
from graphshuffle.partition.inputs import Features, Inputs
from graphshuffle.partition.verification import structure
from graphshuffle.partition.verification.digests import Comparer, Difference
from graphshuffle.partition.verification.sides import ID_ROW_BYTES, InputSide, OutputSide
from graphshuffle.partition.verification.stored import Book, StoredPart
from graphshuffle.runtime import paged
from graphshuffle.runtime.budget import SLOWEST, Pace
from graphshuffle.runtime.job import Job
from graphshuffle.runtime.pump import for_each
from graphshuffle.runtime.scratch import Scratch
from graphshuffle.sizes import MiB

_BLOCK_BYTES = 8 * MiB
_BLOCKS_PER_THREAD = 5


@dataclass(frozen=True)
class Subject:
    inputs: Inputs
    assignment: Assignment | None
    nodes: Book
    edges: Book
    parts: Sequence[StoredPart]  # This rank's.


def check_content(job: Job, subject: Subject, scratch: Scratch) -> None:
    inputs, stage = subject.inputs, job.monitor.stage
    checker = _Checker(job, subject, scratch)
    with stage("check structure", inputs.graph.edges.total, "edges"):
        for_each(job.comm, subject.parts, checker.check_structure, checker.pace.threads)
    with stage("compare nodes"):
        checker.compare_nodes()
    formats = checker.formats()
    with stage("compare edges", inputs.graph.edges.total * len(formats), "edges"):
        checker.compare_edges(formats)
    with stage("compare features", inputs.node_features.size_bytes + inputs.edge_features.size_bytes, "bytes"):
        checker.compare_features(inputs.node_features, subject.nodes)
        checker.compare_features(inputs.edge_features, subject.edges)


def _choose_pace(job: Job, subject: Subject) -> tuple[Pace, int]:
    """And the memory for each lookup table: one of all nodes, and two for each part being checked."""
    inputs, features = subject.inputs, (subject.inputs.node_features, subject.inputs.edge_features)
    reader = max(inputs.edge_lists.reader_bytes, *(each.deal.reader_bytes for each in features))
    widest = max(each.widest_row_bytes for each in features)
    each_thread = reader + paged.WINDOW_BYTES + inputs.graph.nodes.total // 8

    def cost(pace: Pace) -> int:
        return pace.threads * (each_thread + _BLOCKS_PER_THREAD * max(pace.block_bytes, widest))

    budget = job.budget()
    budget.require(cost(SLOWEST), "verify this graph")
    pace = budget.pace(cost, _BLOCK_BYTES)
    return pace, (budget.working_bytes - cost(pace)) // (1 + 2 * pace.threads)


class _Checker:
    def __init__(self, job: Job, subject: Subject, scratch: Scratch) -> None:
        self._job, self._subject = job, subject
        self.pace, table_bytes = _choose_pace(job, subject)
        job.comm.receive_window_bytes = self.pace.block_bytes
        self._input = InputSide(job, self.pace, scratch)
        self._output = OutputSide(job, self.pace, scratch, subject.parts, table_bytes)
        self._comparer = Comparer(job, self.pace.threads)

    def check_structure(self, part: StoredPart) -> None:
        subject = self._subject
        structure.check_tensors(part, subject.nodes, subject.inputs.node_features.columns)
        structure.check_tensors(part, subject.edges, subject.inputs.edge_features.columns)
        structure.check_graph(part, subject.nodes, subject.edges, self.pace.rows(ID_ROW_BYTES))
        self._job.monitor.advance(part.graph.rows("edge/_ID"))

    def formats(self) -> list[str]:
        own = {part.graph.path: structure.stored_formats(part.graph) for part in self._subject.parts}
        (first, names), *others = (entry for theirs in self._job.comm.allgather_json(own) for entry in theirs.items())
        for path, other in others:
            if other != names:
                raise VerificationError(f"{path}: stores {', '.join(other)}, but {first} stores {', '.join(names)}.")
        return [name for name in GRAPH_FORMAT_BITS if name in names]

    def compare_nodes(self) -> None:
        book, assignment = self._subject.nodes, self._subject.assignment
        expected = (
            self._input.ids(assignment.deal, assignment.read) if assignment else self._input.all_nodes(book.items.total)
        )
        found = self._output.nodes(book, with_parts=assignment is not None)
        if difference := self._comparer.first_difference(book.items.total, expected, found):
            _require_one(difference, book)
            (wanted,), (got,) = difference.expected, difference.found
            raise VerificationError(
                f"{got.place}: holds {book.name(difference.key)}, "
                f"but {wanted.place} gives it to part {wanted.values[0]}."
            )

    def compare_edges(self, formats: Sequence[str]) -> None:
        inputs, nodes, book = self._subject.inputs, self._subject.nodes, self._subject.edges
        expected = self._input.edges(inputs.graph, inputs.edge_lists)
        with contextlib.closing(self._output.node_table(nodes)) as table:
            for name in formats:
                found = self._output.edges(book, name, table, nodes.items.total)
                if difference := self._comparer.first_difference(book.items.total, expected, found):
                    _require_one(difference, book)
                    (wanted,), (got,) = difference.expected, difference.found
                    ours, theirs = (" to ".join(map(nodes.name, side.values.tolist())) for side in (got, wanted))
                    raise VerificationError(
                        f"{got.place}: {book.name(difference.key)} runs from {ours}, "
                        f"but in {wanted.place} it runs from {theirs}."
                    )

    def compare_features(self, features: Features, book: Book) -> None:
        for column, expected in self._input.features(features, book).items():
            found = self._output.feature(book, column)
            if difference := self._comparer.first_difference(book.items.total, expected, found):
                (wanted,), (got,) = difference.expected, difference.found
                at = (
                    int(np.flatnonzero(got.values.view(np.uint8) != wanted.values.view(np.uint8))[0])
                    // got.values.itemsize
                )
                raise VerificationError(
                    f"{got.place}: in {column.spec.key!r}, value {at} of {book.name(difference.key)} "
                    f"is {got.values[at]!s}, but in {wanted.place} it is {wanted.values[at]!s}."
                )


def _require_one(difference: Difference, book: Book) -> None:
    name, places = book.name(difference.key), [found.place for found in difference.found]
    if not places:
        raise VerificationError(f"No part holds {name}: its original ID is in no orig_{book.kind[0]}ids.dgl.")
    if len(places) > 1:
        raise VerificationError(f"{places[0]} and {places[1]} both hold {name}.")
