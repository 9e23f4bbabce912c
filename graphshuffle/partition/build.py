"""Builds each part's `graph.dgl` and `orig_eids.dgl` from its routed edges, a block at a time."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from graphshuffle.arrays import Array, id_dtype, prefix_sums, spans
from graphshuffle.io.dgl_layout import FileLayout, Tensor, graph_layout, tensors_layout
from graphshuffle.io.regions import FileWriter
from graphshuffle.kernel import kernel
from graphshuffle.lookup.numbering import Numbering
from graphshuffle.partition.context import Context
from graphshuffle.partition.costs import BUILD_ROW_BYTES, SORT_BLOCKS
from graphshuffle.partition.edges import Edges, routed_edges
from graphshuffle.partition.halo import Halo
from graphshuffle.partition.output import files
from graphshuffle.runtime.external_sort import ExternalSort
from graphshuffle.runtime.pump import for_each
from graphshuffle.runtime.runs import RECORD_WIDTH, RunBlock


def build_parts(context: Context, nodes: Numbering, edges: Edges) -> None:
    def build(part: int) -> None:
        if files.BUILT in context.journals[part].kept:
            context.job.monitor.advance(int(edges.numbering.counts[part].sum()))
        else:
            _Builder(context, nodes, edges.numbering, part).build()

    largest_first = sorted(context.journals, key=lambda part: -edges.numbering.counts[part].sum())
    for_each(context.job.comm, largest_first, build, context.plan.paces.building.threads)
    if edges.spill:
        edges.spill.remove()


class _Builder:
    def __init__(self, context: Context, nodes: Numbering, edges: Numbering, part: int) -> None:
        self._context, self._nodes, self._edges, self._part = context, nodes, edges, part
        self._journal, self._routed = context.journals[part], routed_edges(context, part)
        self._block_rows = context.plan.paces.building.rows(BUILD_ROW_BYTES)
        self._halo = Halo(nodes, part)
        # A small part is read once, since it may be in very many short runs.
        small = self._routed.runs.total <= self._block_rows
        self._only_block = list(self._routed.runs.blocks(self._block_rows)) if small else None
        self._find_halo()
        nodes_here, formats = self._halo.owned + self._halo.size, context.plan.settings.graph_formats
        self._graph = self._writer(files.GRAPH, graph_layout(nodes_here, self._routed.runs.total, formats))
        counts = zip(context.plan.graph.edges.types, edges.counts[part].tolist(), strict=True)
        ids = {name: Tensor(np.dtype("<i8"), (count,)) for name, count in counts}
        self._original_ids = self._writer(files.ORIGINAL_EDGE_IDS, tensors_layout(ids))

    def build(self) -> None:
        formats = self._context.plan.settings.graph_formats
        self._write_owned("node", self._nodes)
        self._write_halo()
        self._write_owned("edge", self._edges)
        for name in sorted(set(formats) - {"coo"}):
            self._write_compressed(name)
        self._write_edges(with_coo="coo" in formats)
        written = [*self._graph.finish(), *self._original_ids.finish()]
        self._context.job.comm.counters.add("written_bytes", sum(region.size_bytes for region in written))
        facts = {"halo_nodes": self._halo.size, "cut_edges": self._halo.cut_edges}
        self._context.finish(self._journal, files.BUILT, written, facts)

    def _blocks(self) -> Iterable[RunBlock]:
        return self._only_block or self._routed.runs.blocks(self._block_rows)

    def _find_halo(self) -> None:
        for block in self._blocks():
            self._halo.add_sources(block.records)
            self._context.job.comm.alarm.check()
        self._halo.close()

    def _writer(self, name: str, layout: FileLayout) -> FileWriter:
        return FileWriter(self._journal.path(name), layout, self._context.plan.paces.building.block_bytes // 2)

    def _write_owned(self, kind: str, numbering: Numbering) -> None:
        first, last = numbering.part_range(self._part)
        type_edges = first + prefix_sums(numbering.counts[self._part])
        types = np.arange(len(type_edges) - 1, dtype=np.int32)
        for start, stop in spans(first, last, self._block_rows):
            self._graph.append(f"{kind}/_ID", np.arange(start, stop, dtype=np.int64))
            self._graph.append(f"{kind}/_TYPE", np.repeat(types, np.diff(type_edges.clip(start, stop))))
            self._graph.append(f"{kind}/inner_{kind}", np.ones(stop - start, np.uint8))
            self._context.job.comm.alarm.check()

    def _write_halo(self) -> None:
        for ids, types in self._halo.members(self._block_rows):
            self._graph.append("node/_ID", ids)
            self._graph.append("node/_TYPE", types)
            self._graph.append("node/inner_node", np.zeros(len(ids), np.uint8))

    def _write_edges(self, with_coo: bool) -> None:
        type_edges, done = prefix_sums(self._edges.counts[self._part]), 0
        for records, runs, lengths in self._blocks():
            if with_coo:
                for slot, endpoints in zip(("coo/src", "coo/dst"), self._halo.local_endpoints(records), strict=True):
                    self._graph.append(slot, endpoints)
            original_ids = np.empty(len(records), np.int64)
            _original_ids(records, self._routed.first_ids[runs], lengths, original_ids)
            bounds = (type_edges - done).clip(0, len(records))
            for type_id in np.flatnonzero(np.diff(bounds)).tolist():
                name = self._context.plan.graph.edges.types[type_id]
                self._original_ids.append(name, original_ids[bounds[type_id] : bounds[type_id + 1]])
            done += len(records)
            self._context.job.monitor.advance(len(records))

    def _write_compressed(self, name: str) -> None:
        nodes, edges = self._halo.owned + self._halo.size, self._routed.runs.total
        dtype = np.dtype(id_dtype(max(nodes, edges)))
        sorter = ExternalSort(dtype, SORT_BLOCKS * self._block_rows, self._context.scratch)
        # Only owned nodes are destinations, so CSC need not look for keys among the rest.
        keyed = nodes if name == "csr" else self._halo.owned
        end = 0
        self._graph.append(f"{name}/indptr", np.zeros(1, np.int64))
        stretches = (
            sorter.sort(self._keyed_edges(name, dtype), edges, range(keyed)),
            sorter.sort([], 0, range(keyed, nodes)),
        )
        for records, key_counts in itertools.chain(*stretches):
            self._graph.append(f"{name}/indptr", end + np.cumsum(key_counts))
            self._graph.append(f"{name}/indices", records[:, 1].astype(np.int64))
            self._graph.append(f"{name}/eids", records[:, 2].astype(np.int64))
            end += int(key_counts.sum())
            self._context.job.comm.alarm.check()

    def _keyed_edges(self, name: str, dtype: np.dtype[Any]) -> Iterator[Array]:
        """(the endpoint to group by, the other endpoint, the local edge ID)"""
        done = 0
        for block in self._blocks():
            sources, destinations = self._halo.local_endpoints(block.records)
            keyed = np.empty((len(sources), RECORD_WIDTH), dtype)
            keyed[:, 0], keyed[:, 1] = (sources, destinations) if name == "csr" else (destinations, sources)
            keyed[:, 2] = np.arange(done, done + len(keyed))
            done += len(keyed)
            self._context.job.comm.alarm.check()
            yield keyed


@kernel
def _original_ids(records: Array, first_ids: Array, lengths: Array, original_ids: Array) -> None:
    edge = np.uint64(0)
    for run in range(len(lengths)):
        for _ in range(lengths[run]):
            original_ids[edge] = first_ids[run] + np.int64(records[edge, 2])
            edge += np.uint64(1)
