"""Run by a Python that has GraphBolt: load_with_graphbolt.py OUT DUMP [...]. Saves what it sees, and samples."""

import json
import os
import sys
from pathlib import Path

import dgl
import numpy as np
import torch


def arrays_of(out, part, config):
    has_edges = any(ranges[part][0] < ranges[part][1] for ranges in config["edge_map"].values())
    os.environ.pop("DGL_DIST_DEBUG", None)
    if has_edges and config["graphshuffle"]["store_eids"]:  # DGL's own checks fail on any part without edges.
        os.environ["DGL_DIST_DEBUG"] = "1"
    graph = dgl.distributed.load_partition(str(out / "metadata.json"), part, use_graphbolt=True)[0]
    seen = {"indptr": graph.csc_indptr, "indices": graph.indices}
    seen |= {f"node.{name}": values for name, values in graph.node_attributes.items()}
    seen |= {f"edge.{name}": values for name, values in graph.edge_attributes.items()}
    if graph.type_per_edge is not None:
        assert (graph.node_type_to_id, graph.edge_type_to_id) == (config["ntypes"], config["etypes"])
        seen["type_per_edge"] = graph.type_per_edge
    return {f"{part} {name}": values.numpy() for name, values in seen.items()}


def fan_out(out, part, config):
    """Type t is asked for t + 1 edges of every node. Returns the node and type of each edge that came."""
    graph = dgl.distributed.load_partition(str(out / "metadata.json"), part, use_graphbolt=True)[0]
    nodes = torch.arange(graph.total_num_nodes, dtype=graph.indices.dtype)
    sampled = graph._sample_neighbors(nodes, None, torch.arange(len(config["etypes"])) + 1, return_eids=True)
    return np.stack([np.repeat(nodes, sampled.indptr.diff()), graph.type_per_edge[sampled.original_edge_ids]], axis=1)


for out, dump in zip(map(Path, sys.argv[1::2]), sys.argv[2::2], strict=True):
    config, seen = json.loads((out / "metadata.json").read_text()), {}
    for part in range(config["num_parts"]):
        seen |= arrays_of(out, part, config)
        if len(config["etypes"]) > 1 and len(seen[f"{part} indices"]):
            seen[f"{part} sampled"] = fan_out(out, part, config)
    np.savez(dump, **seen)
