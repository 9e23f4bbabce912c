"""A small labelled graph, its partitioned folders, and the trees in a saved model."""

import json

import numpy as np

from tests.support.graphs import Graph, write_graph
from tests.support.running import shuffle

COUNT, TEST_KEY_BITS = 240, 512
DIMS = (2, 4, 6)


def seeded_data():
    """Columns 1 and 4 have many equal values, and column 3 some missing ones. The label needs every party."""
    rng = np.random.default_rng(7)
    feat = rng.standard_normal((COUNT, 6))
    feat[:, [1, 4]] = np.round(feat[:, [1, 4]]) + 0.123456789
    amount = feat[:, 0] + feat[:, 2] * feat[:, 1] + feat[:, 5] - feat[:, 4] + 0.3 * rng.standard_normal(COUNT)
    feat[rng.random(COUNT) < 0.1, 3] = np.nan
    which = rng.permutation(COUNT) % 8
    masks = {"train_mask": which < 6, "val_mask": which == 6, "test_mask": which == 7}
    labels = {"label": (amount > 0).astype(np.int64), "amount": amount}
    return {"feat": feat, **labels, **{name: mask.astype(np.uint8) for name, mask in masks.items()}}


DATA = seeded_data()
EDGES = np.random.default_rng(8).integers([COUNT, COUNT - 5], size=(900, 2))
TRAIN = DATA["train_mask"] > 0
LABELS = {name: rows for name, rows in DATA.items() if name != "feat"}


def partitioned(folder, features, parts=3, edges=EDGES, **options):
    count = len(next(iter(features.values())))
    assignment = {"user": np.random.default_rng(parts).integers(parts, size=count)}
    named = {f"user/{name}": rows for name, rows in features.items()}
    graph = Graph({"user": count}, {"user:pays:user": edges}, parts, assignment, named)
    return shuffle(write_graph(graph, folder / "graph"), folder / "out", **options)


def read_shares(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("party*/model.json"))]


def joined(folder):
    """The shares as one model: each tree is a leaf's weight or (column, threshold, left, right)."""
    splits, first, shares = {}, 0, read_shares(folder)
    for share in shares:
        own = share["splits"]
        places = zip(own["branches"], own["columns"], own["thresholds"], strict=True)
        splits |= {branch: (first + column, threshold) for branch, column, threshold in places}
        first += len(share["columns"])
    (forest,) = filter(None, (share["forest"] for share in shares))

    def tree(branch):
        left = forest["lefts"][branch]
        return (*splits[branch], tree(left), tree(left + 1)) if branch in splits else forest["weights"][branch]

    return list(map(tree, forest["roots"]))
