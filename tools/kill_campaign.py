#!/usr/bin/env python3
"""Kills jobs at random moments, and checks that none hangs, none looks complete too soon, and all resume.

Each seed chooses the ranks, the victims, the signal, the moment, and whether an older output is being replaced.
The resumed job runs on another choice of ranks, and is sometimes killed too.
"""

import argparse
import hashlib
import multiprocessing
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from forked_ranks import Ending, Ranks, warm_up

import graphshuffle

END_SECONDS = 30  # For the survivors of a kill.
RUN_SECONDS = 600
RANK_COUNTS = (1, 2, 3)
OUTPUT_PATTERNS = ("metadata.json", "part*/*")


def require(holds: object, problem: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {problem}")


def digests(out: Path) -> dict[Path, str]:
    paths = (path for pattern in OUTPUT_PATTERNS for path in out.glob(pattern))
    return {path.relative_to(out): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def start(ranks: int, *command: object) -> Ranks:
    return Ranks(multiprocessing.get_context("fork"), [command] * ranks)


def finish(ranks: int, *command: object) -> float:
    """Returns the seconds that it took."""
    started = time.monotonic()
    with start(ranks, *command) as job:
        endings = job.wait(RUN_SECONDS)
    require(all(ending.status == 0 for ending in endings), f"{command} gave {endings}")
    return time.monotonic() - started


@dataclass
class Campaign:
    graph: Path
    folder: Path

    def __post_init__(self) -> None:
        self.old, self.out = self.folder / "old", self.folder / "out"
        self.tally: Counter[str] = Counter()
        self.slowest_end = 0.0
        # In this process, so that the forked ranks find their kernels loaded and are killed at real work.
        graphshuffle.run(self.graph, self.old, parts=11)
        graphshuffle.run(self.graph, self.out, assignment=self.graph / "assignment")
        self.new_digests = digests(self.out)
        self.old_digests, self.seconds = digests(self.old), {}
        for ranks in RANK_COUNTS:
            shutil.rmtree(self.out)
            self.seconds[ranks] = finish(ranks, *self.command())

    @property
    def kills(self) -> int:
        return self.tally.total() - self.tally["too late"]

    def command(self, *flags: str) -> list[object]:
        return ["run", self.graph, self.out, "--assignment", self.graph / "assignment", *flags]

    def trial(self, seed: int) -> None:
        chance = random.Random(seed)
        shutil.rmtree(self.out)
        flags = ["--overwrite"] if chance.random() < 0.4 else []
        if flags:
            shutil.copytree(self.old, self.out)
        self.kill(chance, flags)
        if chance.random() < 0.3 and (self.out / ".graphshuffle").exists():
            self.kill(chance, [*flags, "--resume"])
        finish(chance.choice(RANK_COUNTS), *self.command(*flags, "--resume"))
        require(digests(self.out) == self.new_digests, "the resumed output differs from an unbroken run's")
        require(not (self.out / ".graphshuffle").exists(), "the work folder was left behind")

    def kill(self, chance: random.Random, flags: list[str]) -> None:
        ranks, number = chance.choice(RANK_COUNTS), chance.choice([signal.SIGKILL] * 4 + [signal.SIGTERM])
        victims, moment = chance.sample(range(ranks), chance.choice([1, 1, ranks])), chance.random()
        with start(ranks, *self.command(*flags)) as job:
            # Until the ranks have met, ending the rest is the launcher's work. Taking the lock comes just after.
            while not (self.out / ".graphshuffle").exists() and job.wait(0.002)[0].status is None:
                pass
            while "--resume" in flags and (first := job.wait(0.002)[0]).status is None and not first.said:
                pass
            met = time.monotonic()
            finished = job.wait(moment * self.seconds[ranks])[0].status is not None
            killed = time.monotonic()
            if finished and "--resume" not in flags:  # Runs have become faster, as when the machine's load changes.
                self.seconds[ranks] = killed - met
            for rank in victims:
                job.send(rank, number)
            endings = job.wait(END_SECONDS)
        self.slowest_end = max(self.slowest_end, time.monotonic() - killed)
        self.judge(endings, replacing="--overwrite" in flags)
        self.tally[last_stage(endings[0]) if any(ending.status for ending in endings) else "too late"] += 1

    def judge(self, endings: list[Ending], replacing: bool) -> None:
        require(all(ending.status is not None for ending in endings), f"a rank hangs: {endings}")
        found = digests(self.out)
        if any(ending.status == 0 for ending in endings):
            require(found == self.new_digests, f"a rank reported success too soon: {endings}")
        elif (self.out / "metadata.json").exists():
            require(found == self.new_digests or (replacing and found == self.old_digests), "it only looks complete")
        elif replacing:  # Killed between two renames. The next job puts the old output back.
            require(found | digests(self.out / ".graphshuffle/previous") == self.old_digests, "the old one is lost")


def last_stage(ending: Ending) -> str:
    done = [line[9:].partition(": done")[0] for line in ending.said.splitlines() if ": done in" in line]
    return f"after {done[-1]}" if done else "in plan"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path, help="a chunked graph with an `assignment` folder")
    parser.add_argument("--trials", type=int, default=120)
    parser.add_argument("--first-seed", type=int, default=0)
    flags = parser.parse_args()
    warm_up()
    with tempfile.TemporaryDirectory(prefix="kill-campaign-") as folder:
        campaign = Campaign(flags.graph, Path(folder))
        for seed in range(flags.first_seed, flags.first_seed + flags.trials):
            print(f"seed {seed}, after {campaign.kills} kills", file=sys.stderr, flush=True)
            campaign.trial(seed)
    print(
        f"{flags.trials} trials and {campaign.kills} kills passed; the slowest ending took {campaign.slowest_end:.2f} s"
    )
    for stage, count in campaign.tally.most_common():
        print(f"{count:5} {stage}")


if __name__ == "__main__":
    main()
