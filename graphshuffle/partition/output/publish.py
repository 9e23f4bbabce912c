"""The last stage: sync the parts, move them into place, and write `metadata.json` last."""

from typing import Any

from graphshuffle.io import regions, storage
from graphshuffle.lookup.numbering import Numbering
from graphshuffle.partition.context import Context
from graphshuffle.partition.output import documents, files
from graphshuffle.partition.output.destination import BARRIERS, Publication
from graphshuffle.partition.output.documents import PartSummary
from graphshuffle.partition.output.workspace import Source, Workspace
from graphshuffle.runtime.pump import for_each

_SYNC_THREADS = 8  # Waiting together lets the file system commit them together.


def publish(
    context: Context, workspace: Workspace, source: Source, nodes: Numbering, edges: Numbering
) -> tuple[PartSummary, ...]:
    comm = context.job.comm
    own = [_describe(context, part, nodes, edges) for part in context.journals]
    if context.plan.settings.fsync and not storage.is_url(workspace.destination.location):
        paths = [journal.path(name) for journal in context.journals.values() for name in (*files.PART_FILES, "")]
        for_each(comm, paths, regions.sync, _SYNC_THREADS)
    everyone = comm.allgather_json({"keeper": workspace.keeper, "parts": own})
    parts = [everyone[part % comm.size]["parts"][part // comm.size] for part in range(nodes.parts)]
    if workspace.is_keeper:
        metadata = documents.metadata_text(context.plan.graph, nodes, edges)
        here = [part for part in range(nodes.parts) if everyone[part % comm.size]["keeper"] == comm.rank]
        manifest = documents.manifest_text(source, metadata, parts)
        working_bytes = context.plan.budget.working_bytes
        workspace.destination.publish(Publication(here, documents.file_sizes(parts), manifest, metadata, working_bytes))
    else:
        for _ in range(BARRIERS):
            comm.barrier()
    return documents.summaries(parts)


def _describe(context: Context, part: int, nodes: Numbering, edges: Numbering) -> dict[str, Any]:
    journal = context.journals[part]
    counts = {"owned_nodes": int(nodes.counts[part].sum()), "edges": int(edges.counts[part].sum())}
    return {**counts, **journal.facts(files.BUILT), "files": journal.checksums()}
