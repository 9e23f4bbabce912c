"""What each part holds, by the definitions, and what the reader finds there. Items are (type, original ID)."""

import numpy as np


def expected_holdings(graph, part, hops=1, outgoing=False):
    """The nodes, and the edges as {edge: (source, destination)}."""
    edges = {
        (name, row): tuple(zip(name.split(":")[::2], ends, strict=True))
        for name, pairs in graph.edges.items()
        for row, ends in enumerate(pairs.tolist())
    }
    owned = {(name, row) for name, parts in graph.assignment.items() for row in np.flatnonzero(parts == part).tolist()}
    reached = owned
    for _ in range(hops):
        held = {edge: ends for edge, ends in edges.items() if ends[1] in reached}
        reached = owned | {source for source, _ in held.values()}
    held |= {edge: ends for edge, ends in edges.items() if outgoing and ends[0] in owned}
    return owned | {end for ends in held.values() for end in ends}, held


def originals(parts, kind):
    """By shuffle-global ID."""
    tables = (getattr(part, kind).original_ids for part in parts)
    return [(name, row) for table in tables for name, rows in table.items() for row in rows.tolist()]


def found_holdings(parts, number):
    part, all_nodes, all_edges = parts[number], originals(parts, "nodes"), originals(parts, "edges")
    nodes, edges = [all_nodes[node] for node in part.nodes.ids], [all_edges[edge] for edge in part.edges.ids]
    assert len(set(nodes)) == len(part.nodes) and len(set(edges)) == len(part.edges)
    ends = zip(*part.coo(), strict=True)
    return set(nodes), {edge: (nodes[one], nodes[other]) for edge, (one, other) in zip(edges, ends, strict=True)}
