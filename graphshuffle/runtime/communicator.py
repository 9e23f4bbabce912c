"""Collectives that keep every message under a cap. All are built on one exchange, and none unpickles."""

import json
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from graphshuffle.arrays import Array, as_bytes, spans
from graphshuffle.runtime.alarm import Alarm, Waiter
from graphshuffle.runtime.counters import Counters
from graphshuffle.sizes import MiB

_NO_HEAD = np.empty(0, np.int64)


class Message(NamedTuple):
    """The body arrives as bytes, since gloo lacks some dtypes. The head is int64 and says what the body is."""

    body: Array
    head: Array = _NO_HEAD


Outgoing = Mapping[int, Message]
Receiver = Callable[[int, Message], None]


class Transport(Protocol):
    """Each call starts a transfer and returns something with a `wait()`."""

    def send(self, content: Array, rank: int) -> Any: ...
    def receive(self, content: Array, rank: int) -> Any: ...
    def all_to_all(self, outgoing: Array, incoming: Array) -> Any: ...


class TransportError(Exception):
    """A connection broke. The cause is on another rank, and usually arrives through the watch."""


class Communicator:
    """Every rank must call the same collectives in the same order, from one thread."""

    def __init__(self, rank: int, size: int, max_message_bytes: int) -> None:
        self.rank, self.size, self.max_message_bytes = rank, size, max_message_bytes
        self.receive_window_bytes = 8 * MiB  # However many ranks send at once, only this much is let in.
        self.alarm, self.counters = Alarm(), Counters()
        self._connection: tuple[Transport, Waiter] | None = None

    def attach(self, connection: tuple[Transport, Waiter] | None) -> None:
        self._connection = connection

    def exchange(self, outgoing: Outgoing, receive: Receiver, more: bool = False) -> bool:
        """Send at most one message to each rank, and call `receive` with each that comes.

        Returns whether any rank passed `more`, so that all agree on whether another round follows.
        """
        self.alarm.check()
        flat = {
            rank: Message(as_bytes(body), np.ascontiguousarray(head, np.int64))
            for rank, (body, head) in outgoing.items()
        }
        own = flat.pop(self.rank, None)
        if self.size == 1:
            if own:
                receive(self.rank, own)
            return more
        announced = self._announce(flat, more)
        sends = [work for rank, message in flat.items() for work in self._start("send", message, rank)]
        self._receive_all(announced, own, receive)
        self._wait(sends)
        return bool(announced[:, 3].any())

    def gather(self, array: Array, receive: Callable[[int, Array], None]) -> None:
        """Call `receive` with each rank's array in turn, so that they are never all in memory."""
        outgoing = dict.fromkeys(range(self.size), Message(array, np.array(array.shape, np.int64)))
        self.exchange(outgoing, lambda rank, got: receive(rank, got.body.view(array.dtype).reshape(got.head)))

    def allgather(self, array: Array) -> list[Array]:
        arrays: dict[int, Array] = {}
        self.gather(array, arrays.__setitem__)
        return [arrays[rank] for rank in range(self.size)]

    def allgather_json(self, value: object) -> list[Any]:
        return [json.loads(content.tobytes()) for content in self.allgather(_encoded(value))]

    def gather_json(self, value: object) -> list[Any]:
        """Every rank's value on rank 0, and an empty list on the others."""
        bodies: dict[int, Array] = {}
        self.exchange({0: Message(_encoded(value))}, lambda rank, got: bodies.__setitem__(rank, got.body))
        return [json.loads(bodies[rank].tobytes()) for rank in sorted(bodies)]

    def prefix_and_total(self, counts: Array) -> tuple[Array, Array]:
        """The sum of the lower ranks' counts, and the sum of all."""
        before, total = np.zeros_like(counts), np.zeros_like(counts)

        def add(rank: int, theirs: Array) -> None:
            np.add(total, theirs, out=total)
            if rank < self.rank:
                np.add(before, theirs, out=before)

        self.gather(counts, add)
        return before, total

    def total(self, counts: Array) -> Array:
        return self.prefix_and_total(counts)[1]

    def any(self, flag: bool) -> bool:
        return self.exchange({}, lambda *_: None, more=flag)

    def barrier(self) -> None:
        self.any(False)

    def _announce(self, outgoing: Outgoing, more: bool) -> Array:
        """For each rank: whether it has a message for us, the two lengths, and its `more`. So nothing is padded."""
        ours, theirs = np.zeros((2, self.size, 4), np.int64)
        ours[:, 3] = more
        for rank, (body, head) in outgoing.items():
            ours[rank, :3] = 1, len(body), len(head)
        self.counters.saw_message(ours[0].nbytes)
        self._wait([self._transport("all_to_all", ours, theirs)])
        return theirs

    def _receive_all(self, announced: Array, own: Message | None, receive: Receiver) -> None:
        # Each rank starts with a different sender, which spreads the load on the network.
        sources = deque(rank for rank in np.roll(np.arange(self.size), -self.rank).tolist() if announced[rank, 0])
        open_transfers: deque[tuple[int, Message, list[Any]]] = deque()
        open_bytes = 0
        while sources or open_transfers or own:
            while sources and (
                not open_transfers or open_bytes + announced[sources[0], 1] <= self.receive_window_bytes
            ):
                rank = sources.popleft()
                message = Message(np.empty(announced[rank, 1], np.uint8), np.empty(announced[rank, 2], np.int64))
                open_transfers.append((rank, message, self._start("receive", message, rank)))
                open_bytes += len(message.body)
            if own:  # Handled while the first transfers run.
                receive(self.rank, own)
                own = None
                continue
            rank, message, works = open_transfers.popleft()
            self._wait(works)
            receive(rank, message)
            open_bytes -= len(message.body)

    def _start(self, direction: str, message: Message, rank: int) -> list[Any]:
        """Both ends cut a message at the same places, and the fragments land side by side."""
        works = []
        for content in (as_bytes(message.head), message.body):
            self.counters.saw_message(min(len(content), self.max_message_bytes))
            self.counters.add("sent_bytes", len(content) if direction == "send" else 0)
            for start, stop in spans(0, len(content), self.max_message_bytes):
                works.append(self._transport(direction, content[start:stop], rank))
        return works

    def _transport(self, operation: str, *arguments: object) -> Any:
        assert self._connection, "the communicator is closed"
        try:
            return getattr(self._connection[0], operation)(*arguments)
        except RuntimeError as error:
            raise TransportError(str(error)) from None

    def _wait(self, works: Sequence[Any]) -> None:
        if not works:
            return
        assert self._connection
        started = time.perf_counter()
        try:
            self._connection[1].call(lambda: [work.wait() for work in works])
        except RuntimeError as error:
            raise TransportError(str(error)) from None
        finally:
            self.counters.add("wait_seconds", time.perf_counter() - started)


def _encoded(value: object) -> Array:
    return np.frombuffer(bytearray(json.dumps(value).encode()), np.uint8)
