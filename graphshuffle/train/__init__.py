"""Optional consumers of finished parts. The names here train graph neural networks."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphshuffle.train.api import train
    from graphshuffle.train.results.summary import Scores, Trained

# Loaded on first use, so that the other consumers need neither torch nor PyG.
_HOMES = {"Scores": "results.summary", "Trained": "results.summary", "train": "api"}
__all__ = ["Scores", "Trained", "train"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
