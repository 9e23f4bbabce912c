"""Small seeded graphs in memory, and ways to store them as chunked graphs."""

import gzip
import json
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

RATES, FOLLOWS = "user:rates:item", "user:follows:user"


@dataclass
class Graph:
    nodes: dict  # Type to count.
    edges: dict  # Type to (rows, 2) array.
    parts: int
    assignment: dict
    features: dict = field(default_factory=dict)  # "type/name" to array.


def random_graph(nodes=None, edges=None, parts=3, seed=0):
    """By default two node types and two edge types, with a vector on each node and a weight on each edge."""
    nodes = {"user": 137, "item": 89} if nodes is None else nodes
    edges = {RATES: 421, FOLLOWS: 263} if edges is None else edges
    rng = np.random.default_rng(seed)
    pairs = {
        name: rng.integers([max(1, nodes[end]) for end in name.split(":")[::2]], size=(count, 2))
        for name, count in edges.items()
    }
    features = {f"{name}/vector": rng.standard_normal((n, 4), np.float32) for name, n in nodes.items()}
    features |= {f"{name}/weight": rng.standard_normal(n, np.float32) for name, n in edges.items()}
    assignment = {name: rng.integers(parts, size=count) for name, count in nodes.items()}
    return Graph(dict(nodes), pairs, parts, assignment, features)


def save_text(path, rows, delimiter=" "):
    flat = rows.reshape(len(rows), int(np.prod(rows.shape[1:])))
    text = "".join(delimiter.join(map(repr, row)) + "\n" for row in flat.tolist()).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


def save_parquet(path, rows):
    flat = rows.reshape(len(rows), int(np.prod(rows.shape[1:])))
    table = pa.table({str(index): column for index, column in enumerate(flat.T)})
    pq.write_table(table.replace_schema_metadata({"shape": str(rows.shape)}), path, row_group_size=50)


ENCODINGS = {
    "csv": ({"name": "csv", "delimiter": " "}, save_text),
    "csv.gz": ({"name": "csv", "delimiter": " "}, save_text),
    "npy": ({"name": "numpy"}, np.save),
    "parquet": ({"name": "parquet"}, save_parquet),
}


def write_graph(graph, folder, edges="csv", features="npy", chunks=2):
    """Writes `folder/metadata.json`, the chunks and `folder/assignment`, and returns the folder."""
    (folder / "assignment").mkdir(parents=True)

    def store(key, rows, suffix):
        declared, save = ENCODINGS[suffix]
        stem = key.replace(":", "_").replace("/", "_")
        names = [f"{stem}_{index}.{suffix}" for index in range(chunks)]
        for name, share in zip(names, np.array_split(rows, chunks), strict=True):
            save(folder / name, share)
        return {"format": dict(declared), "data": names}

    meta = {
        "graph_name": "tiny",
        "node_type": list(graph.nodes),
        "num_nodes_per_type": list(graph.nodes.values()),
        "edge_type": list(graph.edges),
        "num_edges_per_type": [len(rows) for rows in graph.edges.values()],
        "edges": {name: store(name, rows, edges) for name, rows in graph.edges.items()},
        "node_data": {},
        "edge_data": {},
    }
    for key, rows in graph.features.items():
        owner, name = key.split("/")
        section = meta["node_data" if owner in graph.nodes else "edge_data"]
        section.setdefault(owner, {})[name] = store(key, rows, features)
    (folder / "metadata.json").write_text(json.dumps(meta))
    for name, parts in graph.assignment.items():
        save_text(folder / "assignment" / f"{name}.txt", parts)
    about = {"version": "1.0.0", "num_parts": graph.parts, "algo_name": "random"}
    (folder / "assignment" / "partition_meta.json").write_text(json.dumps(about))
    return folder


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
