"""Each rank has its own folders, with only its share of the input."""

import shutil

import pytest

import graphshuffle
from tests.cluster import jobs
from tests.cluster.faults import fault
from tests.cluster.hosts import gathered_bytes, share_out
from tests.cluster.jobs import assert_all_say, run_words
from tests.support.running import output_bytes


def commands(homes, *flags):
    return [run_words(home / "graph", home / "out", *flags) for home in homes]


def test_each_host_keeps_its_own_parts_and_the_metadata(tiny, tiny_bytes, tmp_path):
    homes = share_out(tiny, tmp_path, 2)
    shutil.rmtree(homes[0] / "graph" / "assignment")
    jobs.succeed(commands([*homes, homes[1]]))
    assert gathered_bytes(homes) == tiny_bytes
    assert sorted(path.name for path in (homes[0] / "out").glob("part*")) == ["part0", "part3"]


def test_a_file_that_no_host_has_is_named(tiny, tmp_path):
    homes = share_out(tiny, tmp_path, 2)
    (homes[1] / "graph" / "item_vector_3.npy").unlink()
    assert_all_say(jobs.finish(commands(homes)), 2, "item_vector_3.npy: no such file on any rank")
    assert not list(tmp_path.glob("*/out"))


def test_resume_with_the_hosts_in_another_order_and_one_disk_lost(tiny, tiny_bytes, tmp_path):
    homes = share_out(tiny, tmp_path, 3)
    (homes[1] / "graph" / "assignment" / "user.txt").touch()  # Copies are rarely of the same age.
    assert all(ending.status for ending in jobs.finish(commands(homes), fault("kill", "route node features", 1)))
    shutil.rmtree(homes[2] / "out")
    jobs.succeed(commands([homes[1], homes[0], homes[2]], "--resume"))
    assert gathered_bytes(homes) == tiny_bytes


@pytest.mark.slow
@pytest.mark.parametrize("call", range(1, 9))
def test_a_host_killed_while_it_swaps_outputs(tiny, tiny_bytes, tmp_path, call):
    """Its eighth rename is that of `metadata.json`, which the other host then has already."""
    homes = share_out(tiny, tmp_path, 2)
    jobs.succeed([["run", home / "graph", home / "out", "--parts", 4] for home in homes])
    old = output_bytes(homes[0] / "out")
    endings = jobs.finish(commands(homes, "--overwrite"), fault("kill", "os.rename", 1, call=call))
    assert_all_say(endings[:1], 1, "Rank 1 was killed in the stage 'publish'")
    assert call == 8 or output_bytes(homes[0] / "out") == old
    jobs.succeed(commands(homes, "--resume"))
    assert gathered_bytes(homes) == tiny_bytes
    jobs.succeed([["verify", home / "graph", home / "out"] for home in homes])
    for home in homes[1:]:
        shutil.copytree(home / "out", homes[0] / "out", dirs_exist_ok=True)
    graphshuffle.verify(tiny, homes[0] / "out")
