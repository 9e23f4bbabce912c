"""Run by a Python that has DGL: a DistGraph server, or a client that saves what it samples.

serve_with_dgl.py server OUT IP_CONFIG NUMBER
serve_with_dgl.py client OUT IP_CONFIG DUMP
"""

import json
import os
import sys
from pathlib import Path

os.environ |= {"DGL_DIST_MODE": "distributed", "DGL_NUM_SERVER": "1", "DGL_NUM_CLIENT": "1", "DGL_NUM_SAMPLER": "0"}

import dgl
import numpy as np
import torch
from dgl.distributed import DistGraph, DistGraphServer, load_partition_book, rpc_client

role, out, ip_config, last = sys.argv[1:]
config_path = str(Path(out, "metadata.json"))
config = json.loads(Path(config_path).read_text())
shared_memory = config["num_parts"] == 1  # On one host, several servers' shared-memory names would collide.

if role == "server":
    DistGraphServer(
        int(last), ip_config, 1, 1, config_path, disable_shared_mem=not shared_memory, graph_format=["csc", "coo"]
    ).start()
    sys.exit()

# DGL would find its address by listening on every interface.
rpc_client.get_local_usable_addr = lambda _: f"127.0.0.1:{os.environ['CLIENT_PORT']}"
dgl.distributed.initialize(ip_config)
book = None if shared_memory else load_partition_book(config_path, 0)[0]
graph = DistGraph(config["graph_name"], gpb=book)
seeds = {name: torch.arange(graph.num_nodes(name)) for name in graph.ntypes}
sampled, seen = dgl.distributed.sample_neighbors(graph, seeds, -1), {}
for canonical in sampled.canonical_etypes:
    name, ids = ":".join(canonical), sampled.edges[canonical].data[dgl.EID]
    seen[f"sampled {name}"] = torch.stack([ids, *sampled.edges(etype=canonical)], 1)
    seen[f"found {name}"] = torch.stack([ids, *graph.find_edges(ids, etype=canonical)], 1)
    if shared_memory:
        seen[f"{name}/weight"] = graph.edges[canonical].data["weight"][torch.arange(len(ids))]
for name in graph.ntypes if shared_memory else ():
    seen[f"{name}/vector"] = graph.nodes[name].data["vector"][seeds[name]]
np.savez(last, **{key: values.numpy() for key, values in seen.items()})
dgl.distributed.exit_client()
