"""Hosts that share no disk: folders with a share of the input, and network namespaces on a private switch."""

import contextlib
import json
import shutil
import subprocess

import numpy as np
import pytest

from tests.support.running import output_bytes


def share_out(graph, folder, hosts, metadata="metadata.json"):
    """As GraphStorm does on SageMaker: a stretch of each list of files, and all of the rest."""
    meta = json.loads((graph / metadata).read_text())
    features = [entry for kind in ("node_data", "edge_data") for own in meta[kind].values() for entry in own.values()]
    homes = [shutil.copytree(graph, folder / f"host{host}" / "graph").parent for host in range(hosts)]
    for entry in [*meta["edges"].values(), *features]:
        for home, kept in zip(homes, np.array_split(entry["data"], hosts), strict=True):
            for name in set(entry["data"]) - set(kept):
                (home / "graph" / name).unlink()
    return homes


def gathered_bytes(homes):
    """All hosts' outputs together. Each must have the metadata, and no part may be on two."""
    outputs = [output_bytes(home / "out") for home in homes]
    gathered = {name: content for output in outputs for name, content in output.items()}
    assert all(output["metadata.json"] == gathered["metadata.json"] for output in outputs)
    assert sum(map(len, outputs)) == len(gathered) + len(homes) - 1
    return gathered


class Network:
    """Each namespace lives as long as a `cat` in it, so nothing outlasts the test or touches the real network."""

    def __init__(self, stack):
        self._stack, self._holders = stack, []
        self._switch = self._hold(["unshare", "--map-root-user", "--net"])
        self._ip(self._switch, "link add name switch up type bridge")

    def add_host(self, home):
        """It sees `home` in place of the folder that holds all the homes."""
        host = len(self._holders)
        holder = self._hold([*self._enter(self._switch), "unshare", "--net", "--uts", "--mount"])
        self._holders.append(holder)
        self._ip(self._switch, f"link add name port{host} up master switch type veth peer name eth0 netns {holder}")
        for order in (f"address add {self.address(host)}/24 dev eth0", "link set eth0 up", "link set lo up"):
            self._ip(holder, order)
        subprocess.run(self.on(host, "mount", "--bind", home, home.parent), check=True)
        subprocess.run(self.on(host, "hostname", self.address(host)), check=True)  # A name that needs no DNS.

    @staticmethod
    def address(host):
        return f"10.77.0.{host + 1}"

    def on(self, host, *words):
        return [*self._enter(self._holders[host]), "--uts", "--mount", *map(str, words)]

    def plug(self, host, plugged):
        """Packets vanish, and neither end is told."""
        self._ip(self._switch, f"link set port{host} {'master switch' if plugged else 'nomaster'}")

    def _hold(self, prefix):
        words = [*prefix, "sh", "-c", "echo; exec cat"]
        holder = self._stack.enter_context(subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        if not holder.stdout.readline():
            raise OSError("unshare failed")
        return holder.pid

    @staticmethod
    def _enter(holder):
        return ["nsenter", f"--target={holder}", "--user", "--preserve-credentials", "--net"]

    def _ip(self, holder, order):
        subprocess.run([*self._enter(holder), "ip", *order.split()], check=True)


@contextlib.contextmanager
def network_of(homes):
    with contextlib.ExitStack() as stack:
        try:
            network = Network(stack)
            for home in homes:
                network.add_host(home)
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"network namespaces cannot be made here ({error})")
        yield network
