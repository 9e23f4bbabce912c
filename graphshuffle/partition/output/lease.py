"""Keeps a second job out of an output in object storage, which has no locks.

The holder rewrites one object every few seconds. A newcomer that sees it change is refused, and one that sees it
stand still takes it over, so no clocks are compared and a lease of any version is respected. Arrow has no conditional
write, so two jobs that start in the same instant may both begin. The one that was written over stops at its next check.
"""

import contextlib
import json
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

from graphshuffle.errors import GraphShuffleError, InputError
from graphshuffle.formats import files
from graphshuffle.io import s3, s3_writer, storage
from graphshuffle.partition.output.lock import second_job_error

LEASE_VERSION = 1
LEASE = "lease.json"
_RENEW_SECONDS, _RELEASE_SECONDS, _STALE_SECONDS = 3, 8, 20
_MAX_BYTES = 2**16


class Lease:
    def __init__(self, out: str, place: str) -> None:
        """`place` names a local lock that the holder has. An earlier holder from the same place must be dead."""
        self._out, self._url = out, storage.join(out, f"{files.WORK}/{LEASE}")
        self._own = {"version": LEASE_VERSION, "job": uuid.uuid4().hex, "place": place}
        self._released, self._lost = threading.Event(), False

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self._wait_out_holder()
        self._write()
        renewer = threading.Thread(target=self._renew, name="lease", daemon=True)
        renewer.start()
        try:
            yield
        finally:
            self._released.set()
            renewer.join(_RELEASE_SECONDS)  # A store that is gone must not hold up the news of a failure.

    def confirm(self) -> None:
        """Raises if another job has taken over, as it may have while this one was suspended."""
        self._lost = self._lost or (self._read() or {}).get("job") != self._own["job"]
        self.check()

    def check(self) -> None:
        """As `confirm`, but by the last renewal."""
        if self._lost:
            raise GraphShuffleError(f"{self._out}: another graphshuffle job has taken over this output.")

    def _wait_out_holder(self) -> None:
        if (first := self._read()) is None or first.get("place") == self._own["place"]:
            return
        for _ in range(_STALE_SECONDS):
            time.sleep(1)
            if self._read() != first:
                raise second_job_error(self._out)

    def _renew(self) -> None:
        while not self._released.wait(_RENEW_SECONDS) and not self._lost:
            with contextlib.suppress(GraphShuffleError):  # The job itself needs the store only when it publishes.
                self.confirm()
                self._write()
        with contextlib.suppress(GraphShuffleError):  # Then it goes stale.
            self.confirm()
            s3_writer.delete(self._url)
            if not s3.sizes_under(work := storage.join(self._out, files.WORK)):
                s3_writer.delete_folder(work)

    def _write(self) -> None:
        s3_writer.write(self._url, json.dumps(self._own | {"renewal": uuid.uuid4().hex}).encode())

    def _read(self) -> dict[str, Any] | None:
        if storage.status(self._url) is None:
            return None
        try:
            return dict(json.loads(storage.read_bytes(self._url, _MAX_BYTES)))
        except (InputError, ValueError, TypeError):  # It has just gone, or is not one of ours.
            return {}
