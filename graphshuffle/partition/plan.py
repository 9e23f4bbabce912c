"""The first stage: read the metadata, headers and footers, and refuse what is wrong before any heavy work."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from graphshuffle import limits
from graphshuffle.errors import InputError
from graphshuffle.io.metadata import ChunkedGraph, read_graph
from graphshuffle.partition.assignment.folder import open_folder
from graphshuffle.partition.assignment.formulas import by_formula
from graphshuffle.partition.assignment.source import Assignment
from graphshuffle.partition.costs import Paces, choose_paces
from graphshuffle.partition.inputs import Inputs, original_id_columns, survey_inputs
from graphshuffle.partition.ownership import Ownership
from graphshuffle.partition.settings import RunSettings
from graphshuffle.runtime.budget import Budget
from graphshuffle.runtime.job import Job


@dataclass(frozen=True)
class Plan:
    settings: RunSettings
    inputs: Inputs
    assignment: Assignment
    ownership: Ownership
    budget: Budget
    paces: Paces

    @property
    def graph(self) -> ChunkedGraph:
        return self.inputs.graph


def make_plan(job: Job, settings: RunSettings, ranks: int, measure: Callable[[], Budget], scan: bool = True) -> Plan:
    """The plan for `ranks` ranks, who need not be this job's."""
    graph = read_graph(settings.input, settings.keep_column_axis)
    graph = replace(graph, name=settings.graph_name or graph.name)
    job.agree({"the content of the metadata": graph.digest})
    if settings.assignment is not None:
        assignment = open_folder(job.comm, settings.assignment, graph.nodes, ranks)
    else:
        assignment = _chosen(graph, settings, ranks)
    if settings.stated_parts not in (None, assignment.parts):
        raise InputError(f"--num-parts is {settings.stated_parts}, but {settings.assignment} has {assignment.parts}.")
    _check_range_count(graph, assignment.parts)
    inputs = survey_inputs(job.comm, graph, assignment.parts, ranks, original_id_columns(graph.nodes), scan)
    budget = measure()
    paces = choose_paces(inputs, assignment, settings, budget, ranks)
    return Plan(settings, inputs, assignment, Ownership(assignment.parts, ranks), budget, paces)


def _chosen(graph: ChunkedGraph, settings: RunSettings, ranks: int) -> Assignment:
    assert settings.parts
    if settings.parts > max(1, graph.nodes.total):
        raise InputError(
            f"--parts is {settings.parts}, but the graph has only {graph.nodes.total} nodes. Ask for fewer."
        )
    return by_formula(graph.nodes, settings.parts, settings.method or "random", settings.seed, ranks)


def _check_range_count(graph: ChunkedGraph, parts: int) -> None:
    types = len(graph.nodes.types) + len(graph.edges.types)
    if parts * types > limits.MAX_RANGES:
        raise InputError(
            f"{parts} parts of {types} node and edge types make {parts * types} ID ranges; "
            f"the limit is {limits.MAX_RANGES}. Use fewer parts."
        )
