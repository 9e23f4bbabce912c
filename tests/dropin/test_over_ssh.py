"""`dispatch_data.py` through real ssh servers, on two hosts in network namespaces that share no folder."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from tests.cluster import jobs
from tests.cluster.faults import fault, in_new_interpreters
from tests.cluster.hosts import gathered_bytes, network_of, share_out
from tests.cluster.jobs import END_SECONDS, server_program
from tests.dropin.calling import METADATA, graphstorm_words
from tests.support.running import TIMEOUT_SECONDS

pytestmark = pytest.mark.slow
PORT = 2222


class Cluster:
    """Its keys, users and ssh settings are all in `folder`."""

    def __init__(self, graph, folder, stack):
        self.folder, self._stack = folder, stack
        self.view = folder / "it's a $HOME; `dir` *"  # Every path that reaches a shell needs quoting.
        self.homes = share_out(graph, self.view, 2, METADATA)
        self.network = stack.enter_context(network_of(self.homes))
        self._write_settings()
        for host in range(2):
            self._serve(host)

    def dispatch(self, plan=None, port=PORT):
        variables = in_new_interpreters(self.folder) | (plan or {})
        (self.folder / ".ssh" / "environment").write_text("".join(f"{k}={v}\n" for k, v in variables.items()))
        words = graphstorm_words(self.view / "graph", self.view / "out", self.folder / "ips", port)
        path = {"PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}"}
        return self._start(self.network.on(0, sys.executable, *words), "dispatch", path)

    def said(self, name="dispatch"):
        return (self.folder / f"{name}.log").read_text()

    def ranks(self):
        """Every process that has our folder on its command line, on either host."""
        everyone = psutil.process_iter(["cmdline"])
        return [
            each for each in everyone if any(f"--output={self.view}" in word for word in each.info["cmdline"] or ())
        ]

    def _write_settings(self):
        folder = self.folder
        for name in ("bin", ".ssh"):
            (folder / name).mkdir()
        subprocess.run(
            [server_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True
        )
        files = {
            "ips": "".join(f"{self.network.address(host)}\n" for host in range(2)),
            "passwd": f"root:x:0:0::{folder}:/bin/sh\ntester:x:1000:1000::{folder}:/bin/sh\n",
            "ssh_config": f"User tester\nIdentityFile {folder}/key\nIdentityAgent none\n"
            f"UserKnownHostsFile {folder}/known",
            "sshd_config": f"HostKey {folder}/key\nAuthorizedKeysFile {folder}/key.pub\nPidFile none\nStrictModes no\n"
            "PasswordAuthentication no\nPermitUserEnvironment yes\n",
            "bin/ssh": f'#!/bin/sh\nexec {shlex.join([server_program("ssh"), "-F", f"{folder}/ssh_config"])} "$@"\n',
        }
        for name, text in files.items():
            (folder / name).write_text(text)
        (folder / "bin/ssh").chmod(0o755)

    def _serve(self, host):
        """As a plain user, for whom sshd needs nothing of the system's."""
        subprocess.run(self.network.on(host, "mount", "--bind", self.folder / "passwd", "/etc/passwd"), check=True)
        user, listen = ["unshare", "--map-user=1000", "--map-group=1000"], f"{self.network.address(host)}:{PORT}"
        sshd = [server_program("sshd"), "-D", "-e", "-f", self.folder / "sshd_config", f"-oListenAddress={listen}"]
        server = self._start(self.network.on(host, *user, *sshd), f"sshd{host}")
        jobs.wait_until(lambda: "listening" in self.said(f"sshd{host}") or server.poll() is not None)
        assert server.poll() is None, self.said(f"sshd{host}")

    def _start(self, words, name, env=None):
        return self._stack.enter_context(jobs.background(words, self.folder / f"{name}.log", env))


@pytest.fixture
def cluster(processed, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Cluster(processed, tmp_path, stack)


def test_a_killed_rank_gives_a_failure_and_the_next_call_finishes(cluster, processed_bytes):
    assert cluster.dispatch(fault("kill", "build parts", 1)).wait(TIMEOUT_SECONDS) != 0
    assert "Rank 1 was killed in the stage 'build parts'" in cluster.said()
    assert not cluster.ranks() and not list(cluster.view.glob("*/out/metadata.json"))
    assert cluster.dispatch().wait(TIMEOUT_SECONDS) == 0, cluster.said()
    assert gathered_bytes(cluster.homes) == processed_bytes
    assert all("Accepted publickey" in cluster.said(f"sshd{host}") for host in range(2))


def test_bad_input_on_one_host_gives_the_status_2(cluster):
    (cluster.homes[1] / "graph" / "label-1.parquet").write_text("not Parquet")
    assert cluster.dispatch().wait(TIMEOUT_SECONDS) == 2
    assert cluster.said().count("label-1.parquet") == 1


def test_a_host_that_refuses_ssh_ends_the_rank_that_waits_for_it(cluster):
    (cluster.folder / "ssh_config").write_text(
        (cluster.folder / "ssh_config")
        .read_text()
        .replace("User tester", "Host *.2\nUser nobody\nHost *\nUser tester", 1)
    )
    assert cluster.dispatch().wait(TIMEOUT_SECONDS) == 255
    assert f"rank 1, on {cluster.network.address(1)}, ended with status 255" in cluster.said()
    assert not cluster.ranks()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_ending_the_script_ends_the_ranks(cluster, number, status):
    script = cluster.dispatch(fault("pause", "route edges", 1, mark=cluster.folder / "paused"))
    jobs.wait_until((cluster.folder / "paused").exists)
    assert len(cluster.ranks()) >= 2
    script.send_signal(number)
    assert script.wait(END_SECONDS) == status
    jobs.wait_until(lambda: not cluster.ranks(), END_SECONDS)
