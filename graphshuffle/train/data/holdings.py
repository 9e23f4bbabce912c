"""What one rank has loaded. Every strategy of a run makes its datasets from it."""

import dataclasses
import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from graphshuffle.errors import InputError
from graphshuffle.reader import Part, Parts
from graphshuffle.runtime.job import Job
from graphshuffle.train.data.datasets import TRAIN, GraphData, NodeData
from graphshuffle.train.data.pieces import Piece, draw_masks, empty_piece, read_piece
from graphshuffle.train.data.schema import settle
from graphshuffle.train.data.whole_graphs import Collection, assemble, gather_graphs
from graphshuffle.train.seeds import stream
from graphshuffle.train.settings import Settings

Member = TypeVar("Member", Piece, Collection)


class Holdings:
    def __init__(self, job: Job, parts: Parts, own: Sequence[Part], settings: Settings) -> None:
        self._comm, self._book, self._settings = job.comm, parts.nodes, settings
        self.schema = settle(job.comm, parts, own, settings)
        pieces = [read_piece(part, self.schema) for part in own]
        self._pieces: dict[int, Piece] = {}
        self._collections: dict[int, Collection] = {}
        if self.schema.task == "node":
            self._pieces = {piece.part: self._with_split(piece) for piece in pieces}
        else:
            collections, cut = gather_graphs(job.comm, own, pieces, self.schema)
            self._collections = {each.part: self._with_split(each) for each in collections}
            if cut:
                job.monitor.note(f"The parts cut {cut:,} graphs. Each went whole to the part that owns its first node.")
        self._check_classes()

    def of_part(self, part: int, encoding: str) -> NodeData | GraphData:
        if self.schema.task == "node":
            return NodeData([self._pieces[part]], self._settings, encoding, peers=None)
        collections = [self._collections[part]]
        return GraphData(collections, self._settings, encoding, self._steps(collections))

    def of_rank(self) -> NodeData | GraphData:
        """Every rank must call it."""
        if self.schema.task == "node":
            pieces = list(self._pieces.values()) or [empty_piece(self._comm.rank, self.schema)]
            return NodeData(pieces, self._settings, "", peers=(self._comm, self._book))
        collections = list(self._collections.values()) or [assemble(self._comm.rank, [], self.schema)]
        return GraphData(collections, self._settings, "", max(self._comm.allgather_json(self._steps(collections))))

    def _check_classes(self) -> None:
        """One class would score perfectly. It is what labels of -1 and 1 come to."""
        members: list[Piece | Collection] = [*self._pieces.values(), *self._collections.values()]
        own = {label for each in members for label in np.unique(each.labels[each.masks[TRAIN]]).tolist()}
        classes = {label for theirs in self._comm.allgather_json(sorted(own)) for label in theirs}
        if len(classes) == 1:
            raise InputError(
                f"{self._settings.out}: all that {self.schema.label} gives to train on has the class {classes.pop()}. "
                "A negative label means no label, so classes of -1 and 1 must be written as 0 and 1."
            )

    def _steps(self, collections: Sequence[Collection]) -> int:
        largest = max(int(each.masks[TRAIN].sum()) for each in collections)
        return max(1, math.ceil(largest / self._settings.batch_size))

    def _with_split(self, member: Member) -> Member:
        if not self.schema.split:
            return member
        masks = draw_masks(member.labels, self.schema.split, stream(self._settings.seed, "split", member.part))
        return dataclasses.replace(member, masks=masks)
