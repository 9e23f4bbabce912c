"""Imports torch for its gloo alone."""

import importlib
import sys
import types

from graphshuffle.runtime import allocator

# Shape rules for torch.compile. Loading them is over a quarter of torch's import, and torch only binds the name.
_UNNEEDED = "torch._meta_registrations"


def import_torch() -> None:
    """A caller's own process gets the whole of torch."""
    if "torch" in sys.modules or not allocator.is_loading():
        importlib.import_module("torch.distributed")
        return
    sys.modules[_UNNEEDED] = types.ModuleType(_UNNEEDED)
    try:
        importlib.import_module("torch.distributed")
    finally:
        del sys.modules[_UNNEEDED]  # Whatever does need it can still import it.
