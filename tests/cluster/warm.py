"""Imported by the fork server, so that every rank it starts has its modules and kernels loaded."""

import tempfile
from pathlib import Path

from tests.support.graphs import random_graph, write_graph
from tests.support.running import shuffle
from tools.forked_ranks import warm_up

warm_up()
with tempfile.TemporaryDirectory() as folder:
    shuffle(write_graph(random_graph(), Path(folder, "graph")), Path(folder, "out"))
