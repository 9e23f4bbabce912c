"""The public functions of the main job. Each is the command of the same name."""

from collections.abc import Collection

from graphshuffle import limits
from graphshuffle.partition.assignment.choice import DEFAULT_BALANCE, DEFAULT_IMBALANCE, parse_balance, parse_imbalance
from graphshuffle.partition.dry_run import dry_run
from graphshuffle.partition.estimate import Estimate
from graphshuffle.partition.settings import RunSettings, parse_graph_formats
from graphshuffle.partition.shuffle import RunSummary, shuffle
from graphshuffle.runtime.launch import launch
from graphshuffle.runtime.resources import PathLike, Size, location, resources_from


def run(
    input: PathLike,
    out: PathLike,
    *,
    assignment: PathLike | None = None,
    parts: int | None = None,
    method: str | None = None,
    balance: str | Collection[str] = DEFAULT_BALANCE,
    imbalance: float | str = DEFAULT_IMBALANCE,
    seed: int = 0,
    format: str = "dgl",
    graph_formats: str | Collection[str] = "coo",
    ranks: int | None = None,
    memory: Size | None = None,
    max_message: Size = limits.MAX_MESSAGE_BYTES,
    lookup: str = "auto",
    scratch: PathLike | None = None,
    profile: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    fsync: bool = True,
    progress: bool = False,
) -> RunSummary:
    """Shuffle a chunked graph into DistDGL parts, by an `assignment` folder or into so many `parts`.

    Under torchrun, mpirun or srun, every rank makes this call. Otherwise `ranks` starts local processes, of
    which the caller's is rank 0. Raises `InputError` for bad input and `GraphShuffleError` if a rank fails.
    """
    settings = RunSettings(
        input=location(input),
        out=location(out),
        assignment=None if assignment is None else location(assignment),
        parts=parts,
        method=method,
        balance=parse_balance(balance),
        imbalance=parse_imbalance(imbalance),
        seed=seed,
        lookup=lookup,
        format=format,
        graph_formats=parse_graph_formats(graph_formats),
        profile=None if profile is None else location(profile),
        resume=resume,
        overwrite=overwrite,
        fsync=fsync,
    )
    return launch(shuffle, settings, resources_from(ranks, memory, max_message, scratch, progress, profile is not None))


def plan(
    input: PathLike,
    *,
    assignment: PathLike | None = None,
    parts: int | None = None,
    method: str | None = None,
    balance: str | Collection[str] = DEFAULT_BALANCE,
    imbalance: float | str = DEFAULT_IMBALANCE,
    format: str = "dgl",
    graph_formats: str | Collection[str] = "coo",
    ranks: int | None = None,
    memory: Size | None = None,
    lookup: str = "auto",
) -> Estimate:
    """Estimate what `run` would need with the same arguments, from metadata, headers and footers."""
    settings = RunSettings(
        input=location(input),
        assignment=None if assignment is None else location(assignment),
        parts=parts,
        method=method,
        balance=parse_balance(balance),
        imbalance=parse_imbalance(imbalance),
        lookup=lookup,
        format=format,
        graph_formats=parse_graph_formats(graph_formats),
    )
    return dry_run(settings, resources_from(ranks, memory))
