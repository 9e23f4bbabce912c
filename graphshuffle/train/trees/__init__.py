"""Vertical federated trees: parties hold different columns of the same nodes, and train one model together."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphshuffle.train.trees.api import fit, predict
    from graphshuffle.train.trees.outputs import Result
    from graphshuffle.train.trees.settings import Settings

_HOMES = {"Result": "outputs", "Settings": "settings", "fit": "api", "predict": "api"}
__all__ = ["Result", "Settings", "fit", "predict"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
