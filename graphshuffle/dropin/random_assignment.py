"""`random_partition.py`: writes a random assignment folder."""

import argparse
from typing import NoReturn

import graphshuffle
from graphshuffle.cli.ending import run_and_exit
from graphshuffle.dropin.flags import positive


def main() -> NoReturn:
    run_and_exit(_assign)


def _assign() -> None:
    parser = argparse.ArgumentParser(description="Give each node of a chunked graph a random part.")
    parser.add_argument("--in_dir", required=True, help="the chunked graph's folder")
    parser.add_argument("--out_dir", required=True, help="the assignment folder to write")
    parser.add_argument("--num_partitions", required=True, type=positive)
    flags = parser.parse_args()
    graphshuffle.assign(
        flags.in_dir, flags.out_dir, parts=flags.num_partitions, method="random", ranks=1, overwrite=True
    )
