"""`metadata.json` stands only beside complete parts, and a failed `--overwrite` keeps the old ones."""

import itertools
import os
import shutil

import pytest

import graphshuffle
from graphshuffle import InputError
from tests.cluster import jobs
from tests.cluster.faults import fault
from tests.cluster.jobs import run_words
from tests.support.running import output_bytes, shuffle


@pytest.fixture(scope="module")
def old(tiny, tmp_path_factory):
    """An output with more parts than the one that replaces it, and a user's file."""
    out = tmp_path_factory.mktemp("old")
    graphshuffle.run(tiny, out, parts=6, fsync=False)
    (out / "notes.txt").write_text("mine")
    return out


@pytest.mark.parametrize("kind", ["raise", "kill"])
def test_a_failed_overwrite_keeps_the_old_output(tiny, tiny_bytes, old, tmp_path, kind):
    out = shutil.copytree(old, tmp_path / "out")
    assert all(e.status for e in jobs.finish([run_words(tiny, out, "--overwrite")] * 2, fault(kind, "publish", 1)))
    assert output_bytes(out) == output_bytes(old)
    assert output_bytes(shuffle(tiny, out, resume=True)) == tiny_bytes
    assert {path.name for path in out.iterdir()} == jobs.FINISHED | {"notes.txt"}


def test_an_overwrite_with_bad_input_leaves_the_folder_as_it_was(tiny, old, tmp_path):
    graph, out = shutil.copytree(tiny, tmp_path / "graph"), shutil.copytree(old, tmp_path / "out")
    (graph / "user_rates_item_3.csv").write_text("1 x\n")
    with pytest.raises(InputError, match=r"user_rates_item_3\.csv"):
        shuffle(graph, out, overwrite=True)
    assert output_bytes(out) == output_bytes(old) and sorted(os.listdir(out)) == sorted(os.listdir(old))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["raise", "kill"])
@pytest.mark.parametrize("function", ["os.rename", "os.rmdir"])
def test_a_fault_at_every_step_of_the_swap(tiny, tiny_bytes, old, tmp_path, kind, function):
    for call in itertools.count(1):
        out = shutil.copytree(old, tmp_path / str(call))
        (ending,) = jobs.finish([run_words(tiny, out, "--overwrite", "--no-fsync")], fault(kind, function, call=call))
        if ending.status == 0:
            break
        if kind == "kill" and not (out / "metadata.json").exists():
            with pytest.raises(InputError, match="unfinished run"):  # Even a refused job puts the old output back.
                shuffle(tiny, out)
        assert output_bytes(out) in (output_bytes(old), tiny_bytes), call
        assert output_bytes(shuffle(tiny, out, resume=True)) == tiny_bytes
        assert {path.name for path in out.iterdir()} == jobs.FINISHED | {"notes.txt"}
    assert call > 10


def test_everything_is_synced_before_the_metadata_appears(tiny, tmp_path, monkeypatch):
    out, synced, fsync = tmp_path / "out", set(), os.fsync

    def record(descriptor):
        fsync(descriptor)
        if not (out / "metadata.json").exists():
            synced.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record)
    shuffle(tiny, out, fsync=True)
    assert [path for path in [out, *out.rglob("*")] if path.stat().st_ino not in synced] == []
