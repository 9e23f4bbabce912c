"""Small labelled graphs, and what an export of them holds."""

import json

import lmdb
import numpy as np
from safetensors.numpy import load

from tests.support.graphs import FOLLOWS, RATES, random_graph, write_graph
from tests.support.running import shuffle

RATED_BY = "item:rated_by:user"
MASKS = {"train": "user/train_mask", "valid": "user/val_mask", "test": "user/test_mask"}


def labelled_graph(parts=3, seed=0):
    graph = random_graph({"item": 40, "user": 60, "tag": 3}, {RATES: 150, FOLLOWS: 200, RATED_BY: 170}, parts, seed)
    stages = np.arange(60) % 4
    graph.features |= {key: stages == index for index, key in enumerate(MASKS.values())}
    graph.features["user/label"] = np.arange(60) % 3
    return graph


def shuffled(graph, folder, **options):
    return shuffle(write_graph(graph, folder / "graph", edges="npy"), folder / "parts", **options)


def records(path):
    with lmdb.open(str(path), readonly=True, lock=False) as environment, environment.begin() as transaction:
        return {key.decode(): value for key, value in transaction.cursor()}


def samples(path):
    stored = records(path)
    assert json.loads(stored.pop("info"))["stage"] == path.name
    assert int(stored.pop("length")) == len(stored)
    return [load(stored[str(index)]) for index in range(len(stored))]
