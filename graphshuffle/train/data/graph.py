"""What a model reads: one client's nodes, or a batch of small graphs."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from graphshuffle.arrays import Array
from graphshuffle.train.data.halo import Halo

_LEVELS = 2**16


@dataclass(frozen=True)
class Noise:
    """Dropout for rows that lie part by part. Each part draws from its own stream, whoever shares its rank."""

    streams: Sequence[np.random.Generator]
    counts: Sequence[int]

    def drop(self, rows: Tensor, rate: float) -> Tensor:
        """Four values come from each draw, which makes it several times faster than torch's on a CPU."""
        kept, start, threshold = np.empty(rows.numel(), np.float32), 0, int(rate * _LEVELS)
        for stream, count in zip(self.streams, self.counts, strict=True):
            size = count * rows.shape[1]
            kept[start : start + size] = stream.bit_generator.random_raw(size // 4 + 1).view("u2")[:size] >= threshold
            start += size
        kept *= _LEVELS / (_LEVELS - threshold)
        return rows * torch.from_numpy(kept).to(rows.device).view(rows.shape)


class Adjacency:
    """A weighted sum over each node's incoming edges. The transpose is kept, since torch would sort it every step."""

    def __init__(self, graph: "Graph", edges: Array, weights: Array) -> None:
        shape = graph.num_nodes, graph.num_nodes + (graph.halo.size if graph.halo else 0)
        self._graph = graph
        self._matrix = sparse.csr_array((weights.astype(np.float32), (edges[1], edges[0])), shape=shape)
        self.forward = self._tensor(self._matrix)

    @cached_property
    def backward(self) -> Tensor:
        return self._tensor(self._matrix.T.tocsr())

    def gather(self, rows: Tensor) -> Tensor:
        sums: Tensor = _Product.apply(self._graph.with_halo(rows), self)  # type: ignore[no-untyped-call]
        return sums

    def _tensor(self, matrix: Any) -> Tensor:
        arrays = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse")  # That the layout is in beta.
            return torch.sparse_csr_tensor(*arrays, size=matrix.shape, check_invariants=False).to(self._graph.x.device)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, adjacency: Adjacency) -> Tensor:
        context.adjacency = adjacency
        return adjacency.forward @ rows

    @staticmethod
    def backward(context: Any, gradients: Tensor) -> tuple[Tensor, None]:
        return context.adjacency.backward @ gradients, None


@dataclass(frozen=True)
class Graph:
    """A user's own model may read `x`, `features`, `edge_index`, `edge_type`, `node_type`, `batch` and `num_graphs`."""

    features: tuple[Tensor, ...]  # For each node type.
    node_type: Tensor
    edges: Array  # Three rows: source, destination and type. Sources from `num_nodes` on are the halo.
    node_noise: Noise
    encodings: Tensor | None = None
    halo: Halo | None = None
    batch: Tensor | None = None  # The graph of each node.
    graph_noise: Noise = Noise((), ())

    @property
    def num_nodes(self) -> int:
        return len(self.node_type)

    @property
    def num_graphs(self) -> int:
        return sum(self.graph_noise.counts)

    @property
    def x(self) -> Tensor:
        return self.features[0]

    @cached_property
    def edge_index(self) -> Tensor:
        return torch.from_numpy(self.edges[:2]).to(self.x.device)

    @cached_property
    def edge_type(self) -> Tensor:
        return torch.from_numpy(self.edges[2]).to(self.x.device)

    @cached_property
    def place_by_type(self) -> Tensor:
        """Each node's row when the types' features are laid end to end."""
        return self.node_type.argsort(stable=True).argsort()

    def with_halo(self, rows: Tensor) -> Tensor:
        return self.halo.extend(rows) if self.halo else rows

    @cached_property
    def sums(self) -> Adjacency:
        return Adjacency(self, self.edges, np.ones(self.edges.shape[1]))

    @cached_property
    def means(self) -> Adjacency:
        return Adjacency(self, self.edges, 1 / np.bincount(self.edges[1])[self.edges[1]])

    @cached_property
    def normalized(self) -> Adjacency:
        """GCN's weights, with one loop on every node. A halo node's degree is known only to its owner."""
        loops = np.tile(np.arange(self.num_nodes), (2, 1))
        edges = np.hstack([self.edges[:2, self.edges[0] != self.edges[1]], loops])
        scales = np.bincount(edges[1]) ** -0.5
        if self.halo:
            scales = np.append(scales, self.halo.fetch(torch.from_numpy(scales)).numpy())
        return Adjacency(self, edges, scales[edges[0]] * scales[edges[1]])
