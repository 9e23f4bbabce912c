"""The first stage: read the metadata, headers and footers, and refuse what is wrong before any heavy work."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from graphshuffle import limits
from graphshuffle.errors import InputError
from graphshuffle.io.metadata import ChunkedGraph, read_graph
from graphshuffle.partition.assignment.choosing import starting_point
from graphshuffle.partition.assignment.folder import open_folder
from graphshuffle.partition.assignment.recipe import Recipe, choose_recipe, needs_edges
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
    recipe: Recipe | None  # If the parts are yet to be chosen from the edges.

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
        assignment = starting_point(graph.nodes, settings.choice, ranks)
    if settings.stated_parts not in (None, assignment.parts):
        raise InputError(f"--num-parts is {settings.stated_parts}, but {settings.assignment} has {assignment.parts}.")
    _check_range_count(graph, assignment.parts)
    inputs = survey_inputs(job.comm, graph, assignment.parts, ranks, original_id_columns(graph.nodes), scan)
    budget, recipe = measure(), None
    if settings.parts and needs_edges(settings.choice):
        recipe = choose_recipe(inputs, settings.choice, budget, ranks)
        assignment = replace(assignment, method=recipe.choice.method, origin=recipe.origin)
    paces = choose_paces(inputs, assignment, settings, recipe.leaves(budget) if recipe else budget, ranks)
    return Plan(settings, inputs, assignment, Ownership(assignment.parts, ranks), budget, paces, recipe)


def _check_range_count(graph: ChunkedGraph, parts: int) -> None:
    types = len(graph.nodes.types) + len(graph.edges.types)
    if parts * types > limits.MAX_RANGES:
        raise InputError(
            f"{parts} parts of {types} node and edge types make {parts * types} ID ranges; "
            f"the limit is {limits.MAX_RANGES}. Use fewer parts."
        )
