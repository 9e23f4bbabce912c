"""Run by a Python that has DGL: load_with_dgl.py OUT DUMP [OUT DUMP ...]. Saves what DGL sees in each part."""

import json
import sys
from pathlib import Path

import dgl
import numpy as np
import torch


def plain(tensor):
    return tensor.view(torch.int16).numpy().view("V2") if tensor.dtype == torch.bfloat16 else tensor.numpy()


def arrays_of(out, part):
    graph, node_features, edge_features, book, *_ = dgl.distributed.load_partition(str(out / "metadata.json"), part)
    stored = graph.formats()["created"]
    structure = {f"node/{name}": values for name, values in graph.ndata.items()}
    structure |= {f"edge/{name}": values for name, values in graph.edata.items()}
    for name in stored:
        keys = ("src", "dst") if name == "coo" else ("indptr", "indices", "eids")
        structure |= {f"{name}/{key}": values for key, values in zip(keys, graph.adj_tensors(name), strict=True)}
    files = {"graph.dgl": structure, "node_feat.dgl": node_features, "edge_feat.dgl": edge_features}
    for name in ("orig_nids.dgl", "orig_eids.dgl"):
        files[name] = dgl.data.load_tensors(str(out / f"part{part}" / name))
    owned = graph.ndata[dgl.NID][graph.ndata["inner_node"].bool()]
    assert torch.equal(book.partid2nids(part), owned)
    return {f"{part} {name} {key}": plain(values) for name, held in files.items() for key, values in held.items()}


for out, dump in zip(map(Path, sys.argv[1::2]), sys.argv[2::2], strict=True):
    parts = range(json.loads((out / "metadata.json").read_text())["num_parts"])
    np.savez(dump, **{key: values for part in parts for key, values in arrays_of(out, part).items()})
