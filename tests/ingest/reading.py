"""Reads a chunked graph back in raw IDs, with NumPy and Arrow alone."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq


class Graph:
    def __init__(self, folder: Path, notes=()):
        self.folder, self.notes = Path(folder), "\n".join(notes)
        self.metadata = json.loads((self.folder / "metadata.json").read_text())
        self.labels = json.loads((self.folder / "import.json").read_text())["labels"]

    def raw_ids(self, node_type="node"):
        table = pq.ParquetFile(self.folder / "raw_id_mappings" / node_type / "part-00000.parquet").read()
        count = self.metadata["num_nodes_per_type"][self.metadata["node_type"].index(node_type)]
        assert table["new"].to_pylist() == list(range(count))
        return table["orig"].to_pylist()

    def edges(self, edge_type=None):
        (edge_type,) = [edge_type] if edge_type else self.metadata["edge_type"]
        table = pq.ParquetFile(self.folder / self.metadata["edges"][edge_type]["data"][0]).read()
        assert len(table) == self.metadata["num_edges_per_type"][self.metadata["edge_type"].index(edge_type)]
        sources, destinations = map(self.raw_ids, edge_type.split(":")[::2])
        return [(sources[a], destinations[b]) for a, b in zip(*table.to_pydict().values(), strict=True)]

    def feature(self, owner, name):
        section = self.metadata["edge_data" if ":" in owner else "node_data"]
        return np.load(self.folder / section[owner][name]["data"][0])


def pairs(text):
    """`"a-b c-d"` as `[("a", "b"), ("c", "d")]`."""
    return [tuple(pair.split("-")) for pair in text.split()]
