import numpy as np
import pytest

import graphshuffle
from tests.train.gnn.making import communities, cut, write_collection


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Gossip writes its logs in the current folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def four(tmp_path_factory):
    """`communities()` in four parts of unequal size."""
    assignment = np.random.default_rng(1).choice(4, size=240, p=[0.4, 0.3, 0.2, 0.1])
    return cut(tmp_path_factory.mktemp("four"), *communities(), assignment)


@pytest.fixture(scope="session")
def ragged(tmp_path_factory):
    """Part 1 has no training nodes, and part 2 no nodes at all."""
    edges, columns = communities()
    assignment = np.random.default_rng(1).choice([0, 1, 3], size=240)
    columns["train_mask"] &= assignment != 1
    return cut(tmp_path_factory.mktemp("ragged"), edges, columns, assignment)


@pytest.fixture(scope="session")
def typed(tmp_path_factory):
    """Papers whose class shows only in the features of the papers that share their authors, who have none."""
    _, columns = communities()
    papers = np.arange(240)
    authors = papers % 30
    columns["feat"][columns["test_mask"] | (papers % 2 == papers // 30 % 2)] = 0
    edges = {("author", "writes", "paper"): (authors, papers), ("paper", "by", "author"): (papers, authors)}
    out = tmp_path_factory.mktemp("typed") / "out"
    graphshuffle.partition_graph(edges, out, node_data={"paper": columns}, parts=4, method="random", fsync=False)
    return out


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """An imported collection, in three parts that cut every graph."""
    folder = tmp_path_factory.mktemp("shapes")
    write_collection(folder / "SHAPES.zip")
    graphshuffle.import_graph(folder / "SHAPES.zip", folder / "graph")
    graphshuffle.run(folder / "graph", folder / "out", parts=3, method="random", fsync=False)
    return folder / "out"
