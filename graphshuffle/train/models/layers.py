"""PyG's layers, made to take their neighbours' rows from a `Graph`, and so from other ranks."""

from typing import Any

from torch import Tensor, nn
from torch_geometric.nn import GCNConv, GINConv, RGCNConv, SAGEConv

from graphshuffle.train.data.graph import Adjacency, Graph


def _propagate(_layer: nn.Module, adjacency: Adjacency, x: Tensor | tuple[Tensor, Tensor], **_: Any) -> Tensor:
    """The halo is fetched here, after GCN has narrowed the rows."""
    return adjacency.gather(x if isinstance(x, Tensor) else x[0])


class _GCN(GCNConv):  # type: ignore[misc]
    propagate = _propagate

    def forward(self, rows: Tensor, graph: Graph) -> Any:
        return super().forward(rows, graph.normalized)


class _SAGE(SAGEConv):  # type: ignore[misc]
    propagate = _propagate

    def forward(self, rows: Tensor, graph: Graph) -> Any:
        return super().forward(rows, graph.means)


class _GIN(GINConv):  # type: ignore[misc]
    propagate = _propagate

    def forward(self, rows: Tensor, graph: Graph) -> Any:
        return super().forward(rows, graph.sums)


class _RGCN(RGCNConv):  # type: ignore[misc]
    def forward(self, rows: Tensor, graph: Graph) -> Any:
        return super().forward((graph.with_halo(rows), rows), graph.edge_index, graph.edge_type)


def convolution(kind: str, inputs: int, outputs: int, relations: int = 1) -> nn.Module:
    makers = {
        "gcn": lambda: _GCN(inputs, outputs, normalize=False),
        "sage": lambda: _SAGE(inputs, outputs),
        "gin": lambda: _GIN(nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(True), nn.Linear(outputs, outputs))),
        "rgcn": lambda: _RGCN(inputs, outputs, max(1, relations)),
    }
    return makers[kind]()
