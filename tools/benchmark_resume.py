#!/usr/bin/env python3
"""Kills a run part of the way through, and times its resumption against an unbroken run.

Flags that this script does not know, such as `--ranks 2`, are passed to `graphshuffle run`.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from measuring import Word, checksums, measure, run_command


def empty(out: Path) -> None:
    shutil.rmtree(out, ignore_errors=True)
    os.sync()  # So that no run pays for the writes of the one before.


def kill_after(command: Sequence[Word], seconds: float) -> None:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("graph", type=Path, help="a chunked graph with an `assignment` folder")
    parser.add_argument("work", type=Path, help="a folder with room for one output")
    parser.add_argument("--at", type=float, default=0.8, help="when to kill, as a share of an unbroken run's time")
    parser.add_argument("--repeats", type=int, default=3)
    flags, passed_on = parser.parse_known_args()
    out = flags.work / "resume-benchmark"
    command, whole, resumed = run_command(flags.graph, out, *passed_on), [], []
    for _ in range(flags.repeats):
        empty(out)
        whole.append(measure(command).seconds)
    expected, full_seconds = checksums(out), statistics.median(whole)
    print("unbroken:", *(f"{seconds:.2f} s" for seconds in whole), flush=True)
    for _ in range(flags.repeats):
        empty(out)
        kill_after(command, flags.at * full_seconds)
        if (out / "metadata.json").exists():
            print("This run finished before the kill, and is not counted.")
            continue
        resumed.append(measure([*command, "--resume"]).seconds)
        print(f"resumed: {resumed[-1]:.2f} s", flush=True)
        if checksums(out) != expected:
            sys.exit("The resumed output differs from the unbroken one.")
    shutil.rmtree(out)
    if not resumed:
        sys.exit("No run was killed in time. Lower --at, or use a quieter machine.")
    print(f"Killed at {flags.at:.0%}, resuming takes {statistics.median(resumed) / full_seconds:.0%} of a run.")


if __name__ == "__main__":
    main()
