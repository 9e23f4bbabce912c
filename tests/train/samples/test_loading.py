"""The data modules, and the writer of other records."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from torch.utils.data import BatchSampler

from graphshuffle.errors import InputError
from graphshuffle.train.samples import GraphDataModule, LMDBDataModule, export, write_lmdb, writing
from tests.train.samples.exported import labelled_graph, records, shuffled

SAVED = Path(__file__).parent / "samples-1"


class Numbers(LMDBDataModule):
    def item(self, index):
        return json.loads(self.get(index))["n"]

    def length(self):
        return int(self.get("length"))

    def collate(self, items):
        return {"n": items}, {"stage": self.stage, "process": os.getpid()}


@pytest.fixture
def paths(tmp_path):
    for stage, first in (("train", 0), ("valid", 100), ("test", 200)):
        write_lmdb({index: {"n": first + index} for index in range(22)}, tmp_path / stage)
    return [tmp_path / stage for stage in ("train", "valid", "test")]


def read(loader):
    return [number for inputs, _ in loader for number in inputs["n"]]


def is_open(path):
    return any(region.path.startswith(str(path)) for region in psutil.Process().memory_maps())


def test_each_loader_has_its_own_stage_and_only_training_shuffles(paths):
    module = Numbers(*paths, {"batch_size": 4})
    train, valid, test = module.train_dataloader(), module.val_dataloader(), module.test_dataloader()
    assert not is_open(paths[0].parent)
    assert read(train) != sorted(read(train)) == list(range(22))
    assert (read(valid), read(test)) == (list(range(100, 122)), list(range(200, 222)))
    assert [next(iter(loader))[1]["stage"] for loader in (train, valid, test)] == ["train", "valid", "test"]
    assert (module.stage, module.is_initialized()) == (None, False)


@pytest.mark.parametrize(
    ("options", "trained"),
    [
        ({"shuffle": False, "batch_size": 4, "drop_last": True}, list(range(20))),
        ({"shuffle": True}, None),
        ({"sampler": [5, 3]}, [5, 3]),
        ({"batch_sampler": BatchSampler([7, 1, 2], 2, False)}, [7, 1, 2]),
    ],
)
def test_the_callers_order_holds_for_training_alone(paths, options, trained):
    given = dict(options)
    module = Numbers(*paths, given)
    assert read(module.val_dataloader()) == list(range(100, 122))
    assert read(module.train_dataloader()) == trained if trained else read(module.train_dataloader()) != [*range(22)]
    assert given == options == module.dataloader_kwargs


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_workers_read_a_database_that_their_parent_has_open(paths, start):
    module = Numbers(valid_lmdb=paths[1], dataloader_kwargs={"num_workers": 2, "multiprocessing_context": start})
    loader = module.val_dataloader()
    module.open(paths[1])
    assert (loader.dataset[0], module.item(1)) == (100, 101)
    batches = list(loader)
    assert read(batches) == list(range(100, 122))
    assert len({labels["process"] for _, labels in batches} - {os.getpid()}) == 2
    assert module.item(2) == 102


def test_one_database_may_be_open_many_times(paths):
    first, second = Numbers(), Numbers()
    (link := paths[0].with_name("link")).symlink_to(paths[0])
    first.open(paths[0])
    second.open(link)
    assert (first.item(1), second.item(2)) == (1, 2)
    first.open(paths[2])
    assert (first.item(1), second.item(3)) == (201, 3)
    kept = second.cursor()
    assert kept.first()
    second.close()
    assert (is_open(paths[0]), is_open(paths[2])) == (False, True)
    assert (first.is_initialized(), second.is_initialized()) == (True, False)
    assert [path.name for path in paths[2].iterdir()] == ["data.mdb"], "reading writes no lock file"
    with pytest.raises(InputError, match="No database is open"):
        second.get(0)


def test_values_of_every_kind(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_TRANSACTION_BYTES", 2**15)
    large = bytes(range(256)) * 4096
    write_lmdb({0: "é", "1": [1, 2], 2: large, "info": "mine", 7: None}, tmp_path / "db")
    module = Numbers()
    module.open(tmp_path / "db" / "data.mdb")
    assert [module.get(key) for key in ("0", 1, "length", "info", 7, 8, "")] == [
        "é",
        "[1, 2]",
        "3",
        "mine",
        "null",
        None,
        None,
    ]
    assert module.get_bytes(2) == large
    assert [key for key, _ in module.cursor()] == [b"0", b"1", b"2", b"7", b"info", b"length"]
    with pytest.raises(InputError, match="Use get_bytes"):
        module.get(2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_lines(tmp_path, encoding):
    (tmp_path / "rows.jsonl").write_bytes('{"n": "é"}\r\n\r\n  [2]\r\n3'.encode(encoding))
    write_lmdb(tmp_path / "rows.jsonl", tmp_path / "db")
    assert records(tmp_path / "db") == {
        "0": '{"n": "é"}'.encode(),
        "1": b"[2]",
        "2": b"3",
        "length": b"3",
        "info": b"{}",
    }


def test_bad_records_create_nothing(tmp_path):
    (rows := tmp_path / "rows.jsonl").write_text('{"n": 1}\n\n{"n": \n')
    (empty := tmp_path / "empty.jsonl").touch()
    for given, message in [
        (empty, "no records"),
        (rows, "rows.jsonl, line 3"),
        (tmp_path / "none.jsonl", "no such file"),
        ({0: {1, 2}}, "cannot be stored"),
        ({"": 1}, "1 to 511 bytes"),
        ({1: 1, "1": 2}, "same as text"),
    ]:
        with pytest.raises(InputError, match=message):
            write_lmdb(given, tmp_path / "new" / "db")
    assert sorted(tmp_path.iterdir()) == [empty, rows]


def test_wrong_paths_and_missing_splits(paths, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "text").write_text("no database" * 1000)
    os.truncate(paths[2] / "data.mdb", 8192)
    before = sorted(tmp_path.rglob("*"))
    for attempt, message in [
        (lambda: Numbers(tmp_path / "typo"), "no LMDB database here"),
        (lambda: Numbers(test_lmdb=tmp_path / "empty"), "no LMDB database here"),
        (lambda: Numbers(tmp_path / "text").train_dataloader(), "cannot be opened"),
        (lambda: Numbers(paths[2]).train_dataloader(), "ends early"),
        (lambda: Numbers(paths[0]).val_dataloader(), "valid split is missing.*valid_lmdb"),
        (lambda: GraphDataModule(tmp_path / "typo"), "no export here"),
        (lambda: GraphDataModule(tmp_path), "`export` did not write"),
        (lambda: GraphDataModule(SAVED).test_dataloader(), "test split is missing"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()
    assert sorted(tmp_path.rglob("*")) == before
    with pytest.raises(TypeError, match=r"abstract.*collate.*item.*length"):
        LMDBDataModule()


def test_a_batch_is_its_samples_side_by_side(tmp_path):
    graph = labelled_graph()
    export(shuffled(graph, tmp_path), tmp_path / "db", fanouts=[1, 1])
    inputs, labels = next(iter(GraphDataModule(tmp_path / "db", batch_size=8).val_dataloader()))
    ids, batch = inputs["ids"], inputs["batch"]
    assert ids["user"][inputs["roots"]].tolist() == list(range(1, 32, 4))
    assert batch["user"][inputs["roots"]].tolist() == list(range(8))
    assert labels["label"].tolist() == [root % 3 for root in range(1, 32, 4)]
    assert inputs["features"]["tag/vector"].shape == (0, 4)
    for key, rows in inputs["features"].items():
        assert np.array_equal(rows, graph.features[key][ids[key.split("/")[0]].numpy()])
    for name, pairs in graph.edges.items():
        for side, end in enumerate(name.split(":")[::2]):
            assert ids[end][inputs["edge_index"][name][side]].tolist() == pairs[ids[name].numpy(), side].tolist() != []
            assert torch.equal(batch[end][inputs["edge_index"][name][side]], batch[name])


def test_a_saved_export_still_opens_and_a_newer_one_is_refused(tmp_path):
    inputs, labels = next(iter(GraphDataModule(SAVED, batch_size=2, shuffle=False).train_dataloader()))
    assert (inputs["ids"]["_N"].tolist(), labels["label"].tolist()) == ([17, 20], [46, 1])
    assert inputs["edge_index"]["_N:_E:_N"].tolist() == [[0, 0, 1, 1], [0, 0, 1, 1]]
    stored = records(shutil.copytree(SAVED / "train", tmp_path / "train"))
    write_lmdb(stored | {"info": json.loads(stored["info"]) | {"version": 2}}, tmp_path / "train", overwrite=True)
    with pytest.raises(InputError, match="Upgrade graphshuffle"):
        GraphDataModule(tmp_path)
