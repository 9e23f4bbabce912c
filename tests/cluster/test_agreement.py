"""Ranks that disagree, and second jobs, are refused before anything is written."""

import shutil

import numpy as np
import pytest

from graphshuffle import InputError
from tests.cluster import jobs
from tests.cluster.faults import fault
from tests.cluster.jobs import assert_all_say, run_words
from tests.support.graphs import edit_json, save_text
from tests.support.running import TIMEOUT_SECONDS, output_bytes, shuffle


@pytest.mark.parametrize("flags", [["--graph-formats", "csc"], ["--max-message", "1MB"], ["--resume"]])
def test_other_options(tiny, tmp_path, flags):
    words = run_words(tiny, tmp_path / "out")
    assert_all_say(jobs.finish([words, [*words, *flags]]), 2, f"The ranks disagree on {flags[0]}")
    assert not (tmp_path / "out").exists()


def test_another_version(tiny, tmp_path):
    older = fault("set", "graphshuffle.runtime.job.__version__", value="0.0.1")
    endings = jobs.finish([run_words(tiny, tmp_path)] * 2, [{}, older])
    assert_all_say(endings, 2, "disagree on the graphshuffle version")


def test_another_number_of_ranks(tiny, tmp_path):
    endings = jobs.finish([run_words(tiny, tmp_path)] * 2, [{}, {"WORLD_SIZE": "3", "LOCAL_WORLD_SIZE": "3"}])
    assert_all_say(endings, 2, "rank 0 has 2 and rank 1 has 3")


def test_one_rank_twice(tiny, tmp_path):
    endings = jobs.finish([run_words(tiny, tmp_path)] * 3, [{}, {}, {"RANK": "1"}])
    assert_all_say(endings, 2, "Two processes came as rank 1")


def _rename(graph):
    edit_json(graph / "metadata.json", lambda meta: meta.update(graph_name="other"))


def _reassign(graph):
    save_text(graph / "assignment" / "user.txt", np.zeros(137, int))


def _negate(graph):
    np.save(graph / "item_vector_2.npy", -np.load(graph / "item_vector_2.npy"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (_rename, "disagree on the content of the metadata"),
        (_reassign, "user.txt: rank 0 and rank 1 have different copies"),
        (_negate, "item_vector_2.npy: rank 0 and rank 1 have different copies"),
    ],
)
def test_another_copy_of_the_input(tiny, tmp_path, change, message):
    change(copy := shutil.copytree(tiny, tmp_path / "copy"))
    assert_all_say(jobs.finish([run_words(graph, tmp_path / "out") for graph in (tiny, copy)]), 2, message)
    assert not (tmp_path / "out").exists()


def test_a_second_job_is_refused_and_does_no_harm(tiny, tiny_bytes, tmp_path):
    out, mark = tmp_path / "out", tmp_path / "paused"
    with jobs.start([run_words(tiny, out)] * 2, fault("pause", "build parts", mark=mark)) as first:
        jobs.wait_until(mark.exists)
        with pytest.raises(InputError, match="another graphshuffle job is writing here"):
            shuffle(tiny, out, resume=True)
        assert_all_say(jobs.finish([run_words(tiny, out, "--overwrite")] * 2), 2, "another graphshuffle job")
        mark.unlink()
        assert_all_say(first.wait(TIMEOUT_SECONDS), 0, "")
    assert output_bytes(out) == tiny_bytes
