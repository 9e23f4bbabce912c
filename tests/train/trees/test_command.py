"""The command, alone and on real ranks."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphshuffle
from graphshuffle.train.trees import Settings, fit
from tests.support.running import PROGRAM, TIMEOUT_SECONDS, command, free_port, public_data, shuffle
from tests.train.trees.tables import DIMS, joined

PAGE = Path(__file__).parents[3] / "docs" / "trees.md"


def start_parties(words_of_each):
    shared = {"WORLD_SIZE": str(len(words_of_each)), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return [
        subprocess.Popen(
            [*PROGRAM, "trees", *map(str, words)], env=os.environ | shared | {"RANK": str(rank)}, **options
        )
        for rank, words in enumerate(words_of_each)
    ]


def endings(parties):
    try:
        return [(party.communicate(timeout=TIMEOUT_SECONDS)[1], party.returncode) for party in parties]
    finally:
        for party in parties:
            party.kill()


def test_one_process_prints_scores_and_never_imports_torch(pooled, tmp_path):
    flags = ["--dims", "2,6", "--neighbors", "--metrics", tmp_path / "m.json"]
    ran = command("trees", pooled, *flags, env={"PYTHONPROFILEIMPORTTIME": "1"})
    auc = json.loads((tmp_path / "m.json").read_text())["test"]["auc"]
    assert auc > 0.8 and f"AUC {auc:.4f}" in ran.stdout and "Party 0 (labels)" in ran.stdout
    assert re.search(r"\| +gmpy2$", ran.stderr, re.MULTILINE) and not re.search(r"\| +torch$", ran.stderr, re.MULTILINE)


@pytest.mark.parametrize("flags", [[], ["--dims", "2-6"], ["--load", "model", "--gamma", "0"]], ids=str)
def test_bad_usage_exits_2(flags, pooled):
    ran = command("trees", pooled, *flags)
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (2, "", 1)


def test_two_ranks_share_three_parties(pooled, tmp_path):
    flags = ["--dims", "2,4,6", "--trees", 3, "--mode", "label_scattering", "--label-owner", 1]
    ran = command("trees", pooled, *flags, "--save", tmp_path / "ranks", "--ranks", 2)
    alone = fit(pooled, Settings(dims=DIMS, trees=3, label_owner=1), save=tmp_path / "alone")
    assert f"AUC {alone.metrics['test']['auc']:.4f}" in ran.stdout, ran.stderr
    assert joined(tmp_path / "ranks") == joined(tmp_path / "alone")


@pytest.mark.slow
def test_each_rank_is_told_only_its_own_folder_and_keys_are_full_size(separate, tmp_path):
    flags = ["--dims", "2,4,6", "--trees", 2, "--depth", 2, "--protect", "paillier", "--encrypt-inference"]
    parties = start_parties([[out, *flags, "--save", tmp_path / "ranks"] for out in separate])
    assert [status for _, status in endings(parties)] == [0, 0, 0]
    settings = Settings(dims=DIMS, trees=2, depth=2)
    alone = fit(separate, settings, save=tmp_path / "alone", predictions=tmp_path / "alone.npy")
    assert joined(tmp_path / "ranks") == joined(tmp_path / "alone")
    parties = start_parties(
        [[out, "--load", tmp_path / "ranks", "--predictions", tmp_path / "p.npy"] for out in separate]
    )
    assert [status for _, status in endings(parties)] == [0, 0, 0]
    assert np.load(tmp_path / "p.npy") == pytest.approx(alone.predictions, abs=1e-12)


@pytest.mark.slow
def test_ranks_that_disagree_are_refused(pooled):
    parties = start_parties([[pooled, "--dims", "2,6"], [pooled, "--dims", "2,6", "--protect", "dp"]])
    (said, status), (_, other) = endings(parties)
    assert (status, other) == (2, 2) and "disagree on --protect" in said


@pytest.mark.slow
@pytest.mark.parametrize(("victim", "flags"), [(0, ["--mode", "label_scattering"]), (1, ["--protect", "paillier"])])
def test_a_party_that_dies_ends_the_others(victim, flags, pooled, tmp_path):
    parties = start_parties([[pooled, "--dims", "2,6", "--trees", 100_000, *flags, "--save", tmp_path]] * 2)
    next((line for line in parties[0].stderr if "load columns: done" in line), None)
    parties[victim].kill()
    said, status = endings(parties)[1 - victim]
    assert status == 1 and f"Rank {victim} was killed" in said
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "xgboost"), [([], 0.757), (["--neighbors"], 0.824)])
def test_tolokers_under_torchrun(flags, xgboost, tmp_path):
    out = shuffle(public_data() / "chunked" / "tolokers", tmp_path / "out")
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    program = [sys.executable, *launcher, f"--master-port={free_port()}", "-m", "graphshuffle"]
    flags = ["--dims", "5,10", "--trees", 50, "--depth", 4, "--eta", 0.2, *flags, "--metrics", tmp_path / "m.json"]
    ran = command("trees", out, *flags, program=program)
    assert ran.returncode == 0, ran.stderr
    assert json.loads((tmp_path / "m.json").read_text())["test"]["auc"] == pytest.approx(xgboost, abs=0.01)


@pytest.mark.slow
def test_the_manual_s_examples(tmp_path, monkeypatch):
    """Its `graph` has ten columns in `feat`, which are also in `bank` and `shop`."""
    rng = np.random.default_rng(0)
    feat = rng.standard_normal((60, 10))
    features = {"feat": feat, "bank": feat[:, :5], "shop": feat[:, 5:], "label": feat[:, 0] + feat[:, 7] > 0}
    masks = {f"{name}_mask": np.arange(60) % 3 == index for index, name in enumerate(("train", "val", "test"))}
    monkeypatch.chdir(tmp_path)
    graphshuffle.save_graph(tuple(rng.integers(60, size=(2, 300))), "graph", num_nodes=60, node_data=features | masks)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert {language for language, _ in blocks} == {"sh", "python"}
    for language, text in blocks:
        if language == "python":
            exec(text, {})
        else:
            ran = command(
                "-ec", f'graphshuffle() {{ "$0" -m graphshuffle "$@"; }}\n{text}', sys.executable, program=["bash"]
            )
            assert ran.returncode == 0, ran.stderr
