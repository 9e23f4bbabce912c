#!/usr/bin/env python3
"""Save what this version stores, so that tests can show that later versions still open it.

    tools/make_release_fixture.py tests/releases/0.1.0.tar.xz

Run it when a format's version changes, under a new name. Never replace an archive that was released.
"""

import argparse
import contextlib
import os
import tarfile
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import graphshuffle

_TIME = 1_700_000_000  # Whole seconds outlast an archive, and `--resume` compares the input's times.
_WIDE = {"halo_hops": 2, "outgoing_edges": True, "trainers_per_part": 2, "cast": "bfloat16"}


def write_everything() -> None:
    graphshuffle.generate("mag", "graph", scale=0.00003, parts=2, chunks=1)
    for path in Path("graph").rglob("*"):
        os.utime(path, (_TIME, _TIME))

    def run(out: str, **options: Any) -> None:
        graphshuffle.run("graph", out, assignment="graph/assignment", **options)

    for format in ("dgl", "graphbolt", "arrays"):
        run(f"plain-{format}", format=format)
        run(f"wide-{format}", format=format, **_WIDE)
    run("profiled", profile="profile.json")
    interruption = mock.patch("graphshuffle.partition.shuffle.publish", side_effect=KeyboardInterrupt)
    with interruption, contextlib.suppress(KeyboardInterrupt):
        run("interrupted")


def _anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.uname = entry.gname = ""
    return None if entry.name.endswith(("/lock", "/profiled", ".trace.json")) else entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("archive", type=Path)
    archive = parser.parse_args().archive.absolute()
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive, "x:xz") as saved:
        os.chdir(folder)
        write_everything()
        saved.add(".", filter=_anonymous)


if __name__ == "__main__":
    main()
