"""Samples of a graph in LMDB databases, and the Lightning data modules that read them."""

import importlib
from typing import TYPE_CHECKING, Any

from graphshuffle.extras import require

if TYPE_CHECKING:
    from graphshuffle.train.samples.api import export
    from graphshuffle.train.samples.base import LMDBDataModule
    from graphshuffle.train.samples.batches import GraphDataModule
    from graphshuffle.train.samples.records import write_lmdb

# Loaded on first use, so that writing samples does not wait for Lightning. Each has its module, then what that needs.
_HOMES = {
    "GraphDataModule": ("batches", "lightning", "lmdb", "safetensors"),
    "LMDBDataModule": ("base", "lightning", "lmdb"),
    "export": ("api", "lmdb", "safetensors"),
    "write_lmdb": ("records", "lmdb"),
}
__all__ = ["GraphDataModule", "LMDBDataModule", "export", "write_lmdb"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home, *needs = _HOMES[name]
        require("export", name, *needs)
        return getattr(importlib.import_module(f"{__name__}.{home}"), name)
