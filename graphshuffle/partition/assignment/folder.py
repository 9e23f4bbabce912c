"""Reads DGL's assignment folder: `<type>.txt` for each node type, and perhaps `partition_meta.json`."""

from typing import Any

import numpy as np

from graphshuffle import limits
from graphshuffle.errors import InputError
from graphshuffle.io import storage
from graphshuffle.io.columns import IdLimit
from graphshuffle.io.metadata import ColumnSpec, Items, read_json
from graphshuffle.partition.assignment.source import Assignment
from graphshuffle.partition.survey import Deal, cut_pieces, survey
from graphshuffle.runtime.communicator import Communicator

META_NAME = "partition_meta.json"
_SCAN_ROWS = 2**16


def open_folder(comm: Communicator, folder: str, nodes: Items, ranks: int) -> Assignment:
    specs = [
        ColumnSpec(
            f"the assignment of {name!r}",
            name,
            type_id,
            count,
            "csv",
            "",
            (storage.join(folder, f"{name}.txt"),),
            id_width=1,
        )
        for type_id, (name, count) in enumerate(zip(nodes.types, nodes.counts, strict=True))
        if count
    ]
    found = survey(comm, specs)
    pieces = cut_pieces(found.columns, parts=1)
    meta = _read_meta(comm, storage.join(folder, META_NAME))
    parts = meta.get("num_parts") or _count_parts(comm, found.deal(pieces, comm.size))
    return Assignment(parts, meta.get("algo_name", "unknown"), found.deal(pieces, ranks), found.digest())


def _read_meta(comm: Communicator, path: str) -> dict[str, Any]:
    """From whichever hosts have it."""
    own = read_json(path) if storage.status(path) else None
    copies = [copy for copy in comm.allgather_json(own) if copy is not None]
    if not copies:
        return {}
    parts = copies[0].get("num_parts")
    if type(parts) is not int or not 1 <= parts <= limits.MAX_PARTS:
        raise InputError(f'{path}: "num_parts" is {parts!r}; expected a whole number from 1 to {limits.MAX_PARTS}.')
    if any(copy.get("num_parts") != parts for copy in copies):
        raise InputError(f'{path}: the hosts disagree on "num_parts". Give each the same assignment.')
    return {"num_parts": parts, "algo_name": str(copies[0].get("algo_name", "unknown"))}


def _count_parts(comm: Communicator, deal: Deal) -> int:
    limit = IdLimit(limits.MAX_PARTS, "part", f"There can be at most {limits.MAX_PARTS} parts")
    highest = 0
    for index in deal.mine(comm.rank):
        for block in deal.pieces[index].read_ids(_SCAN_ROWS, None, [limit]):
            highest = max(highest, int(block.max(initial=0)))
    return int(np.max(comm.allgather(np.array([highest])))) + 1
