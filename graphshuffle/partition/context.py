"""What every stage of the shuffle works with."""

from dataclasses import dataclass

from graphshuffle.partition.output.journal import PartJournal
from graphshuffle.partition.plan import Plan
from graphshuffle.runtime.job import Job
from graphshuffle.runtime.scratch import Scratch


@dataclass(frozen=True)
class Context:
    job: Job
    plan: Plan
    scratch: Scratch
    journals: dict[int, PartJournal]  # For each part that this rank builds, in order.
