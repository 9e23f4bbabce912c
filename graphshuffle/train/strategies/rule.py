"""What the loop asks of a strategy, and the two strategies that mix no weights."""

from collections.abc import Sequence
from typing import Any

from graphshuffle.train.clients.client import Client
from graphshuffle.train.clients.trainer import Tally
from graphshuffle.train.clients.workshop import Workshop
from graphshuffle.train.strategies.choices import Strategy


class Rule:
    """By itself it is `local`: every client trains, and nothing is shared. All ranks make every call together."""

    def __init__(self, workshop: Workshop, strategy: Strategy) -> None:
        """Refuses what it can, before any strategy of the run has trained."""
        workshop.check(strategy)
        self.workshop, self.comm, self.strategy = workshop, workshop.comm, strategy
        self.clients: Sequence[Client] = ()
        self.bytes_sent = 0  # By this rank's clients, as if each had a host of its own.
        self.details: dict[str, Any] = {}  # Rank 0's go into the results.

    def start(self, clients: Sequence[Client]) -> None:
        self.clients = clients

    def learners(self, round_number: int) -> list[Client]:
        """Those of this rank's clients that train in this round."""
        return [client for client in self.clients if client.size]

    def mix(self, round_number: int) -> None: ...

    def observe(self, round_number: int, client: Client, loss: float | None, validation: Tally) -> None: ...

    def choose(self, client: Client, best: dict[str, Any]) -> None:
        """Leave the client with its final weights, given those of the best round."""
        client.model.load_state_dict(best)


class Sync(Rule):
    """The gradients are mixed within each step, by the trainer."""

    def learners(self, round_number: int) -> list[Client]:
        return list(self.clients)

    def mix(self, round_number: int) -> None:
        (client,), mapping = self.clients, self.workshop.mapping
        senders = len(mapping.parts_of(self.comm.rank)) if mapping.parts > 1 else 0
        halo_bytes = client.dataset.halo.bytes_sent if client.dataset.halo else 0
        self.bytes_sent = halo_bytes + 2 * senders * client.trainer.gradient_bytes
