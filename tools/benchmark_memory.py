#!/usr/bin/env python3
"""Run and verify graphs built to break a memory budget, and compare `plan` with what happened.

    tools/benchmark_memory.py WORK

Each case runs at the least budget that graphshuffle names when it refuses a smaller one. The script fails if
a rank's peak passes it. WORK needs 8 GB.
"""

import argparse
import gzip
import json
import multiprocessing
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from measuring import GRAPHSHUFFLE, Word, folder_bytes, measure, megabytes

EDGES = 30_000_000
Files = tuple[str, str]  # A format and a file name.


def random_edges(nodes: int, count: int) -> Any:
    import numpy as np

    return np.random.default_rng(0).integers(nodes, size=(count, 2))


def save_npy(folder: Path, name: str, array: Any) -> Files:
    import numpy as np

    np.save(folder / name, array)
    return "numpy", name


def save_one_row_group(folder: Path, name: str, columns: Sequence[Any]) -> Files:
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.table({str(index): column for index, column in enumerate(columns)})
    pq.write_table(table, folder / name, row_group_size=len(table))
    return "parquet", name


def describe(folder: Path, nodes: int, edges: int, edge_files: Files, feature: Files | None = None) -> None:
    def entry(files: Files) -> dict[str, Any]:
        return {"format": {"name": files[0]}, "data": [files[1]]}

    metadata: dict[str, Any] = {"node_type": ["n"], "num_nodes_per_type": [nodes], "edge_type": ["n:e:n"]}
    metadata |= {"num_edges_per_type": [edges], "edges": {"n:e:n": entry(edge_files)}}
    metadata |= {"node_data": {"n": {"feat": entry(feature)}} if feature else {}}
    (folder / "metadata.json").write_text(json.dumps(metadata))


def one_hub(folder: Path) -> None:
    edges = random_edges(2_000_000, EDGES)
    edges[:, 1] = 7
    describe(folder, 2_000_000, EDGES, save_npy(folder, "edges.npy", edges))


def random_graph(folder: Path) -> None:
    describe(folder, 2_000_000, EDGES, save_npy(folder, "edges.npy", random_edges(2_000_000, EDGES)))


def many_nodes(folder: Path) -> None:
    describe(folder, 150_000_000, 1_000_000, save_npy(folder, "edges.npy", random_edges(150_000_000, 1_000_000)))


def wide_rows(folder: Path) -> None:
    import numpy as np

    feature = save_npy(folder, "feat.npy", np.ones((40, 4_000_000), np.float32))
    describe(folder, 40, 100, save_npy(folder, "edges.npy", random_edges(40, 100)), feature)


def huge_row_groups(folder: Path) -> None:
    import numpy as np
    import pyarrow as pa

    values = np.random.default_rng(0).random(128_000_000, np.float32)
    lists = pa.ListArray.from_arrays(np.arange(0, len(values) + 1, 128, dtype=np.int32), values)
    edges = save_one_row_group(folder, "edges.parquet", list(random_edges(1_000_000, EDGES).T))
    describe(folder, 1_000_000, EDGES, edges, save_one_row_group(folder, "feat.parquet", [lists]))


def many_parquet_columns(folder: Path) -> None:
    import numpy as np

    feature = save_one_row_group(
        folder, "feat.parquet", list(np.random.default_rng(0).random((384, 400_000), np.float32))
    )
    describe(folder, 400_000, 100, save_npy(folder, "edges.npy", random_edges(400_000, 100)), feature)


def huge_gzip(folder: Path) -> None:
    text = "".join(f"{source} {destination}\n" for source, destination in random_edges(2_000_000, 1_000_000).tolist())
    (folder / "edges.txt.gz").write_bytes(gzip.compress(text.encode(), 1) * (EDGES // 1_000_000))
    describe(folder, 2_000_000, EDGES, ("csv", "edges.txt.gz"))


ALL_FORMATS = ["--graph-formats", "coo,csc,csr"]
WIDE_HALO = ["--halo-hops", "2", "--outgoing-edges", "--trainers-per-part", "2"]
CASES: dict[str, tuple[Callable[[Path], None], list[str]]] = {
    "one hub": (one_hub, ["--parts", "8", *ALL_FORMATS, "--lookup", "sharded"]),
    "one hub, graphbolt": (one_hub, ["--parts", "8", "--format", "graphbolt"]),
    "one part owns all": (random_graph, ["--parts", "1", *ALL_FORMATS]),
    "wide halo, arrays": (random_graph, ["--parts", "2", "--format", "arrays", *WIDE_HALO]),
    "many nodes": (many_nodes, ["--parts", "4"]),
    "many nodes, graphbolt": (many_nodes, ["--parts", "4", "--format", "graphbolt"]),
    "wide rows": (wide_rows, ["--parts", "4"]),
    "wide rows, cast": (wide_rows, ["--parts", "4", "--cast", "bfloat16"]),
    "huge row groups": (huge_row_groups, ["--parts", "8"]),
    "many parquet columns": (many_parquet_columns, ["--parts", "8"]),
    "huge gzip": (huge_gzip, ["--parts", "8"]),
}


def least_budget(command: Sequence[Word]) -> str:
    refusal = subprocess.run([*command, "--memory", "1MB"], capture_output=True, text=True, check=False).stderr
    found = re.search(r"works is --memory (\d+MB)", refusal)
    return found.group(1) if found else sys.exit(f"expected a refusal, got: {refusal}")


def check(name: str, graph: Path, flags: list[str], ranks: str) -> bool:
    out, profile = graph.with_name("parts"), graph.with_name("profile.json")
    options = [*flags, "--method", "random", "--ranks", ranks]
    run: list[Word] = [*GRAPHSHUFFLE, "run", graph, out, *options, "--no-fsync", "--profile", profile]
    budget = least_budget(run)
    plan = json.loads(subprocess.check_output([*GRAPHSHUFFLE, "plan", graph, *options, "--memory", budget, "--json"]))
    peaks = measure([*run, "--memory", budget]).peak_bytes
    verify: list[Word] = [*GRAPHSHUFFLE, "verify", graph, out, "--ranks", ranks]
    verify_budget = least_budget(verify)
    verify_peaks = measure([*verify, "--memory", verify_budget]).peak_bytes
    memory, disk = plan["memory_bytes"] / max(peaks) - 1, plan["output_bytes"] / folder_bytes(out) - 1
    print(
        f"| {name} | {budget} | {megabytes(peaks)} | {verify_budget} | {megabytes(verify_peaks)} "
        f"| {memory:+.0%} | {disk:+.0%} |",
        flush=True,
    )
    return max(peaks) <= int(budget[:-2]) * 1e6 and max(verify_peaks) <= int(verify_budget[:-2]) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--ranks", default="2")
    parser.add_argument("--cases", nargs="+", choices=CASES)
    args = parser.parse_args()
    print("| Case | `run` budget | Peaks | `verify` budget | Peaks | `plan`'s memory | `plan`'s output |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    held = []
    for name, (write, flags) in CASES.items():
        if not args.cases or name in args.cases:
            (graph := args.work / "memory-case" / "graph").mkdir(parents=True)
            # In a process of its own: the kernel would count this one's peak against the ranks that it starts.
            writer = multiprocessing.Process(target=write, args=(graph,))
            writer.start()
            writer.join()
            held.append(check(name, graph, flags, args.ranks))
            shutil.rmtree(graph.parent)
    sys.exit(0 if all(held) else "A rank went over its budget.")


if __name__ == "__main__":
    main()
