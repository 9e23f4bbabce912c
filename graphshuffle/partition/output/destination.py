"""Where finished parts go. A local folder takes them by renaming, so nothing is ever half there."""

import contextlib
import os
import shutil
from collections.abc import Callable, Sequence
from typing import Protocol

from graphshuffle.io import regions
from graphshuffle.partition.output import files

STAGED = "staged"
_PREVIOUS = "previous"
_ALL_MOVED = "all-moved"


class Destination(Protocol):
    """One rank for each work folder calls these."""

    location: str
    work: str  # The local folder where parts are staged.

    def recover(self) -> None:
        """Finish or undo whatever an interrupted `publish` left."""

    def publish(self, parts: Sequence[int], manifest: bytes, metadata: bytes, barrier: Callable[[], None]) -> None:
        """Replace the output with the staged `parts`. Call `barrier` once, when they are in place."""


class Folder:
    def __init__(self, location: str, fsync: bool) -> None:
        self.location, self._fsync = location, fsync
        self._root = os.path.abspath(location)
        self.work = os.path.join(self._root, files.WORK)
        self._staged, self._previous = os.path.join(self.work, STAGED), os.path.join(self.work, _PREVIOUS)

    def publish(self, parts: Sequence[int], manifest: bytes, metadata: bytes, barrier: Callable[[], None]) -> None:
        for name, content in ((files.MANIFEST, manifest), (files.METADATA, metadata)):
            with regions.opened_for_writing(os.path.join(self._staged, name)) as descriptor:
                os.ftruncate(descriptor, 0)
                regions.write_at(descriptor, 0, memoryview(content))
            self._sync(os.path.join(self._staged, name))
        try:
            os.mkdir(self._previous)
            self._move(self._output_names(self._root), self._root, self._previous)
            os.mkdir(os.path.join(self._previous, _ALL_MOVED))
            self._move([*map(files.part_folder, parts), files.MANIFEST], self._staged, self._root)
            barrier()
            self._move([files.METADATA], self._staged, self._root)
            self._sync(os.path.dirname(self._root))
        finally:
            self.recover()

    def recover(self) -> None:
        if not os.path.isdir(self._previous):
            return
        if not os.path.exists(os.path.join(self._root, files.METADATA)):
            if os.path.exists(marker := os.path.join(self._previous, _ALL_MOVED)):
                self._move(self._output_names(self._root), self._root, self._staged)
                os.rmdir(marker)
            self._move(self._output_names(self._previous)[::-1], self._previous, self._root)
        for name in filter(files.is_part_folder, os.listdir(self._previous)):
            self._rescue_foreign_files(name)
        shutil.rmtree(self._previous)

    def _rescue_foreign_files(self, part_folder: str) -> None:
        """A replaced part may hold files that a user put there."""
        old = os.path.join(self._previous, part_folder)
        if os.path.islink(old):
            return
        if foreign := sorted(set(os.listdir(old)) - {*files.PART_FILES, files.GRAPHBOLT_GRAPH}):
            os.makedirs(os.path.join(self._root, part_folder), exist_ok=True)
            self._move(foreign, old, os.path.join(self._root, part_folder))

    @staticmethod
    def _output_names(folder: str) -> list[str]:
        """`metadata.json` is first: it must leave before the parts and come after them."""
        names = os.listdir(folder)
        parts = [name for name in names if files.is_part_folder(name) and os.path.isdir(os.path.join(folder, name))]
        return [name for name in (files.METADATA, files.MANIFEST) if name in names] + parts

    def _move(self, names: Sequence[str], source: str, target: str) -> None:
        for name in names:
            if name == files.METADATA:
                self._sync(self._root)
            os.rename(os.path.join(source, name), os.path.join(target, name))
            if name == files.METADATA:
                self._sync(self._root)

    def _sync(self, path: str) -> None:
        if self._fsync:
            with contextlib.suppress(PermissionError):  # A parent folder need not be readable.
                regions.sync(path)
