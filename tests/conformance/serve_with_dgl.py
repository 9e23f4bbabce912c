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
graphbolt = {"use_graphbolt": True} if "part_graph_graphbolt" in config["part-0"] else {}

if role == "server":
    DistGraphServer(
        int(last),
        ip_config,
        1,
        1,
        config_path,
        disable_shared_mem=not shared_memory and not (graphbolt and last == "0"),  # GraphBolt's client needs its own.
        graph_format=["csc", "coo"],
        **graphbolt,
    ).start()
    sys.exit()

# DGL would find its address by listening on every interface.
rpc_client.get_local_usable_addr = lambda _: f"127.0.0.1:{os.environ['CLIENT_PORT']}"
dgl.distributed.initialize(ip_config)
book = None if shared_memory else load_partition_book(config_path, 0)[0]
graph = DistGraph(config["graph_name"], gpb=book)
seeds = {name: torch.arange(graph.num_nodes(name)) for name in graph.ntypes}
fan_outs = {tuple(name.split(":")): type_id + 1 for name, type_id in config["etypes"].items()}
samples, seen = {"sampled": dgl.distributed.sample_neighbors(graph, seeds, -1, **graphbolt)}, {}
if graphbolt and len(fan_outs) > 1:
    samples["fanned"] = dgl.distributed.sample_etype_neighbors(graph, seeds, fan_outs, **graphbolt)
elif graphbolt:
    samples["fanned"] = dgl.distributed.sample_neighbors(graph, seeds, 1, **graphbolt)
for canonical in fan_outs:
    name = ":".join(canonical)
    for how, sampled in samples.items():
        etype = canonical if len(fan_outs) > 1 else None
        ends, ids = sampled.edges(etype=etype), (sampled.edges[etype].data if etype else sampled.edata)[dgl.EID]
        seen[f"{how} {name}"] = torch.stack([ids, *ends], 1)
    seen[f"found {name}"] = torch.stack([ids, *graph.find_edges(ids, etype=canonical)], 1)
    if shared_memory:
        seen[f"{name}/weight"] = graph.edges[canonical].data["weight"][torch.arange(graph.num_edges(canonical))]
if config["graphshuffle"]["outgoing_edges"]:
    seen["out degrees"] = graph.out_degrees(torch.arange(graph.num_nodes()))
for name in graph.ntypes if shared_memory else ():
    seen[f"{name}/vector"] = graph.nodes[name].data["vector"][seeds[name]]
np.savez(last, **{key: values.numpy() for key, values in seen.items()})
dgl.distributed.exit_client()
