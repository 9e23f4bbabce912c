"""Run by a Python that has DGL: partition_with_dgl.py GRAPH.npz DUMP. Saves what DGL's own partitioning holds."""

import sys

import dgl
import numpy as np
import torch

given = np.load(sys.argv[1])
graph = dgl.graph(tuple(torch.from_numpy(given["edges"].T.copy())), num_nodes=len(given["parts"]))
held = {}
for hops in (1, 2, 3):
    parts, *_ = dgl.partition.partition_graph_with_halo(graph, torch.from_numpy(given["parts"]), hops, reshuffle=True)
    for number, part in parts.items():
        held[f"{hops} {number} nodes"] = part.ndata["orig_id"].numpy()
        held[f"{hops} {number} edges"] = part.edata["orig_id"].numpy()
np.savez(sys.argv[2], **held)
