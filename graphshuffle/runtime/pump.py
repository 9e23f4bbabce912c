"""Overlaps reading, exchange and writing: threads make blocks while the main thread trades them with other ranks."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from graphshuffle.arrays import as_bytes
from graphshuffle.runtime.communicator import Communicator, Message, Outgoing, Receiver

Task = TypeVar("Task")
Item = TypeVar("Item")
_PATIENCE_SECONDS = 0.05
_JOIN_SECONDS = 3


class Feed(Generic[Item]):
    """What the threads yield, in order within each task. A thread waits while its last item is not taken."""

    def __init__(self, thread_count: int) -> None:
        self.stopped = threading.Event()
        self._running = thread_count
        self._events: queue.SimpleQueue[tuple[Item] | BaseException | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(1)

    @property
    def open(self) -> bool:
        return self._running > 0

    def take(self) -> Item | None:
        """The next item, or None if none comes soon, so that a slow rank does not hold up the others."""
        while self._running:
            try:
                event = self._events.get(timeout=_PATIENCE_SECONDS)
            except queue.Empty:
                break
            if isinstance(event, BaseException):
                raise event
            if event:
                self._room.release()
                return event[0]
            self._running -= 1
        return None

    def work(self, tasks: deque[Task], make: Callable[[Task], Iterable[Item | None]]) -> None:
        try:
            for task in _drain(tasks):
                for item in make(task):
                    if item is not None:
                        self._put(item)
                    del item
                    if self.stopped.is_set():
                        return
            self._events.put(None)
        except BaseException as error:
            self._events.put(error)

    def _put(self, item: Item) -> None:
        while not self._room.acquire(timeout=_PATIENCE_SECONDS):
            if self.stopped.is_set():
                return
        self._events.put((item,))


def _drain(tasks: deque[Task]) -> Iterator[Task]:
    while True:
        try:
            yield tasks.popleft()
        except IndexError:
            return


@contextmanager
def feeding(tasks: Iterable[Task], make: Callable[[Task], Iterable[Item | None]], threads: int) -> Iterator[Feed[Item]]:
    """Run `make` on each task. It yields None to mark a point where it can be stopped."""
    waiting = deque(tasks)
    count = min(threads, len(waiting))
    feed: Feed[Item] = Feed(count)
    workers = [threading.Thread(target=feed.work, args=(waiting, make), daemon=True) for _ in range(count)]
    for worker in workers:
        worker.start()
    try:
        yield feed
    finally:
        waiting.clear()
        feed.stopped.set()
        for worker in workers:
            worker.join(_JOIN_SECONDS)


def for_each(comm: Communicator, tasks: Iterable[Task], do: Callable[[Task], object], threads: int) -> None:
    """Local work on threads. It ends early when any rank fails."""

    def make(task: Task) -> Iterable[object]:
        do(task)
        return [None]

    with feeding(tasks, make, threads) as feed:
        while feed.open:
            feed.take()
            comm.alarm.check()


def trade(comm: Communicator, feed: Feed[Item], pack: Callable[[Item | None], Outgoing], receive: Receiver) -> None:
    """Exchange round after round until every rank's feed is empty. `pack` runs in each, so it may be collective."""
    while comm.exchange(pack(feed.take()), receive, more=feed.open):
        pass


def scatter(
    comm: Communicator,
    tasks: Iterable[Task],
    make: Callable[[Task], Iterable[dict[int, Message]]],
    receive: Receiver,
    threads: int,
) -> None:
    """Deliver the messages that each task yields. Those of one task arrive in order.

    A rank's messages to itself are received on the thread that made them, while they are still in its cache.
    """

    def keep_own(outgoing: dict[int, Message]) -> Outgoing | None:
        if own := outgoing.pop(comm.rank, None):
            receive(comm.rank, Message(as_bytes(own.body), own.head))
        return outgoing or None

    with feeding(tasks, lambda task: map(keep_own, make(task)), threads) as feed:
        trade(comm, feed, lambda outgoing: outgoing or {}, receive)
