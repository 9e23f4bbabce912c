"""Calls the scripts as GraphStorm does, on a graph laid out as GSProcessing writes it."""

import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.cluster.faults import ROOT
from tests.support.graphs import random_graph, write_graph

TOOLS = ROOT / "tools"
METADATA = "updated_row_counts_metadata.json"


def write_processed(folder):
    """A list column, a label with a `shape` footer and a score without, a reverse type, and keys of its own."""
    graph = random_graph(parts=4)
    write_graph(graph, folder, edges="parquet", features="parquet")
    meta = json.loads((folder / "metadata.json").read_text())
    (folder / "metadata.json").unlink()

    def store(name, table, shape=False):
        names = [f"{name}-{half}.parquet" for half in range(2)]
        for path, rows in zip(names, (table[:50], table[50:]), strict=True):
            pq.write_table(rows.replace_schema_metadata({"shape": f"({len(rows)},)"} if shape else {}), folder / path)
        return {"format": {"name": "parquet", "delimiter": ""}, "data": names, "row_counts": [50, len(table) - 50]}

    meta["node_data"]["user"] = {
        "vector": store("vector", pa.table({"vector": list(graph.features["user/vector"])})),
        "label": store("label", pa.table({"label": np.arange(137) % 3}), shape=True),
        "score": store("score", pa.table({"score": np.arange(137.0)})),
    }
    users, items = graph.edges["user:rates:item"].T
    meta["edges"]["item:rates-rev:user"] = store("reverse", pa.table({"dst_int_id": items, "src_int_id": users}))
    meta["edge_type"].append("item:rates-rev:user")
    meta["num_edges_per_type"].append(len(users))
    (folder / METADATA).write_text(
        json.dumps(meta | {"graph_info": {"task_type": "node_class"}, "raw_id_mappings": {}})
    )
    return folder


def graphstorm_words(graph, out, ip_file, ssh_port=22, metadata=METADATA):
    return [
        TOOLS / "dispatch_data.py",
        *("--in-dir", graph, "--metadata-filename", metadata, "--partitions-dir", graph / "assignment"),
        *("--ip-config", ip_file, "--out-dir", out, "--ssh-port", ssh_port, "--python-path", sys.executable),
        *("--log-level", "INFO", "--process-group-timeout", 1800, "--save-orig-nids", "--save-orig-eids"),
    ]
