"""The names of everything that graphshuffle writes."""

import re

METADATA = "metadata.json"
MANIFEST = "manifest.json"
WORK = ".graphshuffle"  # Holds all that is unfinished. Its name must not start with `part`.

GRAPH = "graph.dgl"
NODE_FEATURES = "node_feat.dgl"
EDGE_FEATURES = "edge_feat.dgl"
ORIGINAL_NODE_IDS = "orig_nids.dgl"
ORIGINAL_EDGE_IDS = "orig_eids.dgl"
PART_FILES = (GRAPH, NODE_FEATURES, EDGE_FEATURES, ORIGINAL_NODE_IDS, ORIGINAL_EDGE_IDS)
GRAPHBOLT_GRAPH = "fused_csc_sampling_graph.pt"  # DGL refuses a part that has both kinds of graph.

BUILT = "graph"  # The journal's name for a part's finished structure.


def part_folder(part: int) -> str:
    return f"part{part}"


def is_output_file(path: str) -> bool:
    """`path` starts at an output's root."""
    folder, _, name = path.partition("/")
    return path in (METADATA, MANIFEST) or (is_part_folder(folder) and name in (*PART_FILES, GRAPHBOLT_GRAPH))


def is_part_folder(name: str) -> bool:
    return re.fullmatch(r"part(0|[1-9][0-9]*)", name) is not None
