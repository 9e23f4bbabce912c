"""The two JSON files in an output's root: DGL's `metadata.json`, and our manifest."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from zlib_ng import zlib_ng

from graphshuffle.errors import InputError
from graphshuffle.io import storage
from graphshuffle.io.metadata import ChunkedGraph, read_json
from graphshuffle.lookup.numbering import Numbering
from graphshuffle.partition.output import files

MANIFEST_VERSION = 1
_MANIFEST_KIND = "graphshuffle-manifest"
MAX_DOCUMENT_BYTES = 2**28


@dataclass(frozen=True)
class PartSummary:
    owned_nodes: int
    halo_nodes: int
    edges: int
    cut_edges: int
    """Edges whose source is owned by another part."""
    size_bytes: int


def metadata_text(graph: ChunkedGraph, nodes: Numbering, edges: Numbering) -> bytes:
    return ("{\n" + ",\n".join(_metadata_lines(graph, nodes, edges)) + "\n}\n").encode()


def _metadata_lines(graph: ChunkedGraph, nodes: Numbering, edges: Numbering) -> Iterator[str]:
    """One line for each type and part. It is all ASCII, because DGL opens it in the locale's encoding."""
    plain = {
        "graph_name": graph.name,
        "num_parts": nodes.parts,
        "num_nodes": nodes.total,
        "num_edges": edges.total,
        "halo_hops": 1,
        "part_method": "custom",  # The same assignment gives the same bytes, wherever it came from.
        "ntypes": {name: type_id for type_id, name in enumerate(graph.nodes.types)},
        "etypes": {name: type_id for type_id, name in enumerate(graph.edges.types)},
    }
    yield from (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in plain.items())
    for key, items, numbering in (("node_map", graph.nodes, nodes), ("edge_map", graph.edges, edges)):
        rows = (f"\n    {json.dumps(name)}: {numbering.ranges(type_id)}" for type_id, name in enumerate(items.types))
        yield f'  "{key}": {{{",".join(rows)}\n  }}'
    yield from (f'  "part-{part}": {json.dumps(part_entry(part))}' for part in range(nodes.parts))


def part_entry(part: int) -> dict[str, str]:
    names = {"node_feats": files.NODE_FEATURES, "edge_feats": files.EDGE_FEATURES, "part_graph": files.GRAPH}
    return {key: f"{files.part_folder(part)}/{name}" for key, name in names.items()}


def manifest_text(source: dict[str, object], metadata: bytes, parts: Sequence[dict[str, Any]]) -> bytes:
    head = {
        "format": _MANIFEST_KIND,
        "version": MANIFEST_VERSION,
        "source": source,
        "metadata": {"bytes": len(metadata), "crc32": zlib_ng.crc32(metadata)},
    }
    rows = ",\n".join(map(json.dumps, parts))
    return f'{json.dumps(head)[:-1]}, "parts": [\n{rows}\n]}}\n'.encode()


def read_manifest(out: str) -> dict[str, Any]:
    path = storage.join(out, files.MANIFEST)
    manifest = read_json(path, MAX_DOCUMENT_BYTES)
    if manifest.get("format") != _MANIFEST_KIND:
        raise InputError(f"{path}: this is not a graphshuffle manifest.")
    if manifest.get("version") != MANIFEST_VERSION:
        raise InputError(
            f"{path}: version {manifest.get('version')!r} is newer than this release reads. Upgrade graphshuffle."
        )
    return manifest


def summaries(parts: Sequence[dict[str, Any]]) -> tuple[PartSummary, ...]:
    """From the manifest's list of parts."""
    return tuple(
        PartSummary(
            owned_nodes=part["owned_nodes"],
            halo_nodes=part["halo_nodes"],
            edges=part["edges"],
            cut_edges=part["cut_edges"],
            size_bytes=sum(file["bytes"] for file in part["files"].values()),
        )
        for part in parts
    )


def file_sizes(parts: Sequence[dict[str, Any]]) -> dict[str, int]:
    """From the manifest's list of parts, by path from the output's root."""
    return {
        f"{files.part_folder(part)}/{name}": file["bytes"]
        for part, entry in enumerate(parts)
        for name, file in entry["files"].items()
    }


def check_replaceable(out: str, names: set[str]) -> None:
    """A chunked graph has a `metadata.json` too, and other tools have manifests. Those are never replaced."""
    for name, word in ((files.METADATA, "node_map"), (files.MANIFEST, _MANIFEST_KIND)):
        path = storage.join(out, name)
        if name in names and not _mentions(path, word):
            raise InputError(
                f"{path} does not describe parts, so it will not be replaced. Choose another output folder."
            )


def _mentions(path: str, word: str) -> bool:
    if storage.status(path) is None:
        return False
    content = storage.read_bytes(path, MAX_DOCUMENT_BYTES)
    return not content.strip() or json.dumps(word).encode() in content
