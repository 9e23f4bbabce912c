"""Compiles the few loops that NumPy cannot do in one pass."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile on first use and keep the machine code on disk. Kernels run without the GIL or bounds checks."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No folder is writable, as in some containers: compile in every run.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A helper of kernels. Keep it in their file: numba's cache watches only that file."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))
