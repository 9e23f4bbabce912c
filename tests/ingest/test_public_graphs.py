"""Published files, as they come: each imports with its published counts, runs and verifies."""

import csv
import gzip
import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import graphshuffle
from tests.ingest.reading import Graph


def planetoid(name):
    features = {
        "features": {"feat": {"files": f"@{name}/features.npz"}},
        "labels": {"label": {"files": f"@{name}/labels.npy"}},
    }
    return {
        "nodes": features | {"split": {"file": f"@{name}/split.npz"}},
        "edges": {"files": f"@{name}/edges.csv"},
    }


# In these, @ stands for the folder of raw graphs.
DESCRIPTIONS = {
    **{name: planetoid(name) for name in ("cora", "citeseer", "pubmed")},
    "cora-linqs": {
        "nodes": {
            "files": "@cora-linqs/cora.content.gz",
            "key": 0,
            "features": {"feat": "1:-1"},
            "labels": {"label": -1},
        },
        "edges": {"files": "@cora-linqs/cora.cites", "source": 1, "destination": 0},
    },
    "tolokers": {
        "nodes": {
            "files": "@tolokers/nodes.tsv",
            "key": "id",
            "features": {"rates": "1:5"},
            "labels": ["banned", "education"],
            "split": {"file": "@tolokers/tolokers.npz", "train": "train_masks", "val": "val_masks", "row": 0},
        },
        "edges": {"files": "@tolokers/tolokers.npz", "array": "edges"},
    },
    "movielens": {
        "nodes": {
            "type": "film",
            "files": "@movielens-small/movies.csv",
            "key": "movieId",
            "labels": ["title"],
        },
        "edges": {
            "source_type": "user",
            "files": "@movielens-small/ratings.csv.gz",
            "features": {"rating": "rating", "time": {"columns": "timestamp", "dtype": "int64"}},
        },
    },
    "graphstorm": {
        "nodes": [
            {"type": name, "files": f"@graphstorm/small_*/nodes/{name}.csv", "key": "~id"} | more
            for name, more in {
                "user": {"features": ["salary"], "labels": ["gender"]},
                "movie": {},
                "genre": {},
            }.items()
        ],
        "edges": [
            {"files": f"@graphstorm/small_*/edges/{name}.csv"}
            | dict(zip(["source_type", "relation", "destination_type"], name.split("-"), strict=True))
            for name in ("user-rated-movie", "movie-included_in-genre", "director-directed-movie")
        ],
    },
}
COUNTS = {
    "cora": (2708, 10556),
    "citeseer": (3327, 9104),
    "pubmed": (19717, 88648),
    "cora-linqs": (2708, 5429),
    "tolokers": (11758, 519_000),
    "movielens": (610 + 9742, 100_836),
    "graphstorm": (11 + 3, 14),  # Three directors appear in edges only.
    "fb15k-237/*.txt.gz": (14541, 310_116),
    "ogbl-ddi": (4267, 1_067_911),
    "snap/ca-AstroPh.txt.gz": (18772, 396_160),
    "snap/soc-Slashdot0902.txt.gz": (82168, 948_464),
    "large/cnr-2000.txt.gz": (325_557, 3_216_152),
    "large/dblp-2010.txt.gz": (326_186, 1_615_400),
    "metis/4elt.graph": (7434, 2 * 43031),
    "metis/copter2.graph.gz": (55476, 2 * 352_238),
    "metis/mdual.graph.gz": (258_569, 2 * 513_132),
    "metis/test.mgraph": (766, 2 * 1314),
    "matrix-market/GD01_b.mtx": (18, 37),
    "matrix-market/Ragusa16.mtx": (24, 81),
    "matrix-market/bips98_606.mtx.gz": (7135, 34738),
    "matrix-market/chesapeake.mtx": (39, 2 * 170),
}
TU_GRAPHS = {
    "AIDS": 2000,
    "BZR": 405,
    "COX2": 467,
    "DHFR": 756,
    "ENZYMES": 600,
    "MUTAG": 188,
    "NCI1": 4110,
    "PROTEINS": 1113,
    "PTC_MR": 344,
}


@pytest.fixture
def shuffle(raw_data, tmp_path, write):
    def import_run_and_verify(name):
        source = raw_data / name
        if name in DESCRIPTIONS:
            source = write("graph.json", json.dumps(DESCRIPTIONS[name]).replace("@", f"{raw_data}/"))
        imported = graphshuffle.import_graph(source, tmp_path / "graph", fill=0 if name == "graphstorm" else None)
        graphshuffle.run(imported.path, tmp_path / "out", parts=4, method="random", fsync=False)
        return imported, graphshuffle.verify(imported.path, tmp_path / "out")

    return import_run_and_verify


@pytest.mark.parametrize("name", COUNTS)
def test_published_counts(name, shuffle):
    imported, verified = shuffle(name)
    assert (verified.nodes, verified.edges) == COUNTS[name]
    assert len(imported.edges) == {"fb15k-237/*.txt.gz": 237, "graphstorm": 3}.get(name, 1)


@pytest.mark.parametrize("name", TU_GRAPHS)
def test_tu_collections_have_no_edge_between_graphs(name, shuffle):
    graph = Graph(shuffle(f"tu/{name}.zip")[0].path)
    graph_ids = graph.feature("node", "graph_id")
    ends = pq.read_table(graph.folder / "edges/0.parquet")
    assert np.unique(graph_ids).tolist() == list(range(TU_GRAPHS[name]))
    assert (graph_ids[ends["src"]] == graph_ids[ends["dst"]]).all()


def restored(tmp_path, node_type, feature):
    results, target = tmp_path / "out/part*/node_feat.dgl", tmp_path / "restored.parquet"
    graphshuffle.restore(tmp_path / "out", results, target, type=node_type, name=feature, raw_ids=tmp_path / "graph")
    table = pq.read_table(target)
    return dict(zip(table["id"].to_pylist(), table["value"].to_numpy(), strict=True))


def test_each_cora_paper_gets_its_own_words_back(shuffle, raw_data, tmp_path):
    shuffle("cora-linqs")
    found = restored(tmp_path, "node", "feat")
    with gzip.open(raw_data / "cora-linqs/cora.content.gz", "rt") as file:
        expected = {key: "".join(words) for key, *words, _ in map(str.split, file)}
    assert {key: (words + 48).astype(np.uint8).tobytes().decode() for key, words in found.items()} == expected


def test_each_film_gets_its_own_title_back(shuffle, raw_data, tmp_path):
    titles = Graph(shuffle("movielens")[0].path).labels["node_data"]["film"]["title"]
    with open(raw_data / "movielens-small/movies.csv", encoding="utf-8", newline="") as file:
        expected = {row["movieId"]: row["title"].strip() for row in csv.DictReader(file)}
    assert {key: titles[code].strip() for key, code in restored(tmp_path, "film", "title").items()} == expected
