#!/usr/bin/env python3
"""Shuffle `papers` at two sizes, ten times apart, in the same memory budget, and verify the larger.

    tools/benchmark_scale.py WORK

WORK needs 50 GB, or 22 GB with --no-features. The larger run outgrows the page cache, so the disk's own time
for the same bytes is measured beside each run.
"""

import argparse
import json
import os
import shutil
import time
from pathlib import Path

from measuring import GRAPHSHUFFLE, folder_bytes, generated, measure, megabytes, run_command

BLOCK = memoryview(os.urandom(2**22))


def plain_io_seconds(graph: Path, out: Path, size_bytes: int) -> float:
    """Read the input, and write as many bytes as the output has, with no work between and no sync."""
    started, buffer = time.perf_counter(), bytearray(len(BLOCK))
    inputs, written = [path for path in graph.rglob("*") if path.is_file()], 0
    input_bytes, read = sum(path.stat().st_size for path in inputs), 0
    with out.open("wb", buffering=0) as target:
        for path in inputs:
            with path.open("rb", buffering=0) as source:
                while count := source.readinto(buffer):
                    read += count
                    while written < size_bytes * read // input_bytes:
                        written += target.write(BLOCK)
    seconds = time.perf_counter() - started
    out.unlink()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--no-features", action="store_true")
    args = parser.parse_args()
    out, budget = args.work / "benchmark-output", ["--ranks", "2", "--memory", "1GB"]
    print("| Scale | Edges | Output | Time | For each edge | Plain I/O | Peak of each rank | `verify` |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for scale, chunks in (("0.02", "8"), ("0.2", "32")):
        flags = ["--scale", scale, "--chunks", chunks, *["--no-features"] * args.no_features]
        graph = generated(args.work / f"papers-{scale}{'-bare' * args.no_features}", "papers", *flags)
        (edges,) = json.loads((graph / "metadata.json").read_text())["num_edges_per_type"]
        shutil.rmtree(out, ignore_errors=True)
        run = measure(run_command(graph, out, "--no-fsync", *budget))
        check, size_bytes = measure([*GRAPHSHUFFLE, "verify", graph, out, *budget]), folder_bytes(out)
        shutil.rmtree(out)
        print(
            f"| {scale} | {edges / 1e6:.0f}M | {size_bytes / 1e9:.1f} GB | {run.seconds:.1f} s "
            f"| {run.seconds / edges * 1e9:.0f} ns | {plain_io_seconds(graph, out, size_bytes):.1f} s "
            f"| {megabytes(run.peak_bytes)} | passes in {check.seconds:.0f} s, {megabytes(check.peak_bytes)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
