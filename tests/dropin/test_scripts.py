"""The stand-ins for DGL's scripts, on this host."""

import json
import shutil
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from graphshuffle import InputError
from graphshuffle.dropin.hosts import read_hosts
from tests.dropin.calling import METADATA, TOOLS, graphstorm_words
from tests.support.running import command, free_port, output_bytes


def python(*words, **options):
    return command(*words, program=[sys.executable], **options)


def ip_file(folder, text):
    (folder / "ips").write_text(text)
    return folder / "ips"


def test_dispatch_as_graphstorm_calls_it(processed, processed_bytes, tmp_path):
    """By an interpreter with no packages, into a folder that an earlier run and GraphStorm have written to."""
    out = tmp_path / "dist graph"
    for name in ("part7/graph.dgl", "raw_id_mappings/user.parquet"):
        (out / name).parent.mkdir(parents=True)
        (out / name).touch()
    words = graphstorm_words(processed, Path(out.name), ip_file(tmp_path, "127.0.0.1 30050\nlocalhost\n"))
    result = python("-I", "-S", *words, "--from-the-future", cwd=tmp_path, env={"WORLD_SIZE": "7"})
    assert result.returncode == 0 and "ignoring --from-the-future" in result.stderr, result.stderr
    assert output_bytes(out) == processed_bytes
    assert (out / "raw_id_mappings" / "user.parquet").exists()


def test_dispatch_writes_graphbolt_with_the_attributes_asked_for(processed, tmp_path):
    words = graphstorm_words(processed, tmp_path / "out", ip_file(tmp_path, "127.0.0.1"))
    result = python(*words, "--use-graphbolt", "--store-eids", "--store-inner-edge")
    assert result.returncode == 0, result.stderr
    with zipfile.ZipFile(tmp_path / "out" / "part0" / "fused_csc_sampling_graph.pt") as archive:
        names = {Path(name).name for name in archive.namelist()}
    assert names >= {"edge._ID", "edge.inner_edge"} and "node.inner_node" not in names


def test_dgl_reads_the_shapes_that_its_own_pipeline_gives(processed_bytes, tmp_path):
    dgl = pytest.importorskip("dgl")
    (tmp_path / "features.dgl").write_bytes(processed_bytes["part0/node_feat.dgl"])
    features = dgl.data.utils.load_tensors(str(tmp_path / "features.dgl"))
    assert [features[f"user/{name}"].shape[1:] for name in ("vector", "label", "score")] == [(4,), (), (1,)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--metadata-filename", "absent.json"], "absent.json"),
        (["--python-path", "/no/python"], "/no/python: cannot be run"),
        (["--ip-config", "absent"], "absent: cannot be read"),
        (["--out-dir", ""], "the path is empty"),
        (["--master-port", "70000"], "not a port"),
    ],
)
def test_dispatch_gives_bad_usage_the_status_2(processed, tmp_path, flags, message):
    result = python(*graphstorm_words(processed, tmp_path / "out", ip_file(tmp_path, "127.0.0.1")), *flags)
    assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_ip_file_may_have_ports_comments_and_blank_lines(tmp_path):
    text = "\ufeff10.0.0.1 30050\r\n\n# spare\nalgo-2\t1\n fd00::3 # last"
    assert read_hosts(str(ip_file(tmp_path, text))) == ["10.0.0.1", "algo-2", "fd00::3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "lists 0 hosts"),
        ("a\n-v\n", "line 2"),
        ("a b\n", "line 1"),
        ("127.0.0.1\n10.0.0.2\n", "cannot reach it as 127.0.0.1"),
    ],
)
def test_a_bad_ip_file_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_hosts(str(ip_file(tmp_path, text)))


def pipeline_words(graph, out, ranks, parts=4):
    return [
        TOOLS / "data_proc_pipeline.py",
        *("--input-dir", graph, "--schema", METADATA, "--partitions-dir", "assignment", "--output", out),
        *("--graph-name", "renamed", "--num-parts", parts, "--world-size", ranks, "--process-group-timeout", 200),
        *("--log-level", "warning"),
    ]


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_pipeline_as_dgls_launcher_starts_it(processed, processed_bytes, tmp_path, ranks):
    words, master = (
        pipeline_words(processed, tmp_path, ranks),
        {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())},
    )
    with ThreadPoolExecutor(ranks) as pool:
        for result in pool.map(lambda rank: python(*words, env=master | {"RANK": str(rank)}), range(ranks)):
            assert (result.returncode, result.stderr) == (0, "")
    renamed = processed_bytes["metadata.json"].replace(b'"tiny"', b'"renamed"')
    assert output_bytes(tmp_path) == processed_bytes | {"metadata.json": renamed}


@pytest.mark.parametrize(("ranks", "parts", "message"), [(1, 3, "--num-parts is 3"), (2, 4, "--world-size is 2")])
def test_the_pipeline_refuses_numbers_that_do_not_fit(processed, tmp_path, ranks, parts, message):
    result = python(*pipeline_words(processed, tmp_path, ranks, parts))
    assert result.returncode == 2 and message in result.stderr


def test_random_partition_writes_an_assignment_over_an_older_one(tiny, tmp_path):
    out = shutil.copytree(tiny / "assignment", tmp_path / "assignment")
    result = python(TOOLS / "random_partition.py", "--in_dir", tiny, "--out_dir", out, "--num_partitions", 3)
    assert result.returncode == 0, result.stderr
    about, parts = json.loads((out / "partition_meta.json").read_text()), (out / "user.txt").read_text().split()
    assert (about["num_parts"], about["algo_name"], len(parts), set(parts)) == (3, "random", 137, {"0", "1", "2"})


def test_a_command_prints_the_folder_of_the_scripts():
    folder = Path(command("dgl-tools").stdout.strip())
    for name in ("dispatch_data.py", "data_proc_pipeline.py", "random_partition.py"):
        assert (folder / name).read_bytes() == (TOOLS / name).read_bytes()
