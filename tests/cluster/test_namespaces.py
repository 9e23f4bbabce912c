"""Three hosts, each with its own network stack and folder, under multi-node torchrun."""

import contextlib
import sys
import time

import pytest

from tests.cluster import jobs
from tests.cluster.faults import fault, in_new_interpreters
from tests.cluster.hosts import gathered_bytes, network_of, share_out
from tests.cluster.jobs import END_SECONDS, run_words
from tests.support.running import TIMEOUT_SECONDS, output_bytes

pytestmark = pytest.mark.slow
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]


class Cluster:
    def __init__(self, graph, folder, stack, hosts=3):
        self.folder, self.homes = folder, share_out(graph, folder / "here", hosts)
        self.network, self._stack = stack.enter_context(network_of(self.homes)), stack

    def start(self, options, *flags, env=None):
        """`options` gives torchrun's for a host."""
        words = ["-m", "graphshuffle", *run_words(self.folder / "here/graph", self.folder / "here/out", *flags)]
        env = in_new_interpreters(self.folder) | env if env else None
        return [
            self._stack.enter_context(
                jobs.background(self.network.on(host, *TORCHRUN, *options(host), *words), self._log(host), env)
            )
            for host in range(len(self.homes))
        ]

    def static(self, host):
        return [f"--nnodes={len(self.homes)}", f"--node-rank={host}", f"--master-addr={self.network.address(0)}"]

    def elastic(self, _):
        return [f"--nnodes={len(self.homes)}", "--rdzv-backend=c10d", f"--rdzv-endpoint={self.network.address(0)}"]

    def said(self, host):
        return self._log(host).read_text()

    def succeed(self, launchers):
        for host, launcher in enumerate(launchers):
            assert launcher.wait(TIMEOUT_SECONDS) == 0, self.said(host)

    def _log(self, host):
        return self.folder / f"{host}.log"


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def test_three_hosts_give_the_bytes_of_one_process(tiny, tiny_bytes, tmp_path, stack):
    cluster = Cluster(tiny, tmp_path, stack)
    cluster.succeed(cluster.start(cluster.static))
    assert gathered_bytes(cluster.homes) == tiny_bytes


@pytest.mark.parametrize("lost", [2, 0])
def test_a_host_that_is_cut_off_ends_the_rest_in_time(tiny, tiny_bytes, tmp_path, stack, lost):
    cluster, mark = Cluster(tiny, tmp_path, stack), tmp_path / "paused"
    launchers = cluster.start(cluster.static, env=fault("pause", "build parts", lost, mark=mark, after=True))
    jobs.wait_until(mark.exists)
    time.sleep(1)  # So that every rank is in this stage.
    cluster.network.plug(lost, False)
    mark.unlink()
    message = f"Rank {lost} became unreachable in the stage 'build parts'"
    jobs.wait_until(lambda: all(message in cluster.said(host) for host in {0, 1, 2} - {lost}), END_SECONDS)
    assert all(launcher.wait(TIMEOUT_SECONDS) for launcher in launchers)
    assert not list(tmp_path.glob("here/*/out/[pm]*"))
    if lost:
        cluster.network.plug(lost, True)
        cluster.succeed(cluster.start(cluster.static, "--resume"))
        assert gathered_bytes(cluster.homes) == tiny_bytes


@pytest.mark.parametrize("rendezvous", [Cluster.static, Cluster.elastic])
def test_max_restarts_resumes_on_several_hosts(tiny, tiny_bytes, tmp_path, stack, rendezvous):
    cluster, mark = Cluster(tiny, tmp_path, stack, hosts=2), tmp_path / "killed"
    plan = fault("kill", "route node features", 1, mark=mark)
    cluster.succeed(cluster.start(lambda host: [*rendezvous(cluster, host), "--max-restarts=2"], "--resume", env=plan))
    assert mark.exists() and gathered_bytes(cluster.homes) == tiny_bytes


def test_max_restarts_resumes_on_one_host_and_the_cause_is_told(tiny, tiny_bytes, tmp_path, stack):
    cluster, mark = Cluster(tiny, tmp_path, stack, hosts=1), tmp_path / "killed"
    options = ["--standalone", "--nproc-per-node=2", "--max-restarts=1"]
    cluster.succeed(cluster.start(lambda _: options, "--resume", env=fault("kill", "build parts", 1, mark=mark)))
    assert "Rank 1 was killed in the stage 'build parts'" in cluster.said(0)
    assert output_bytes(cluster.homes[0] / "out") == tiny_bytes
