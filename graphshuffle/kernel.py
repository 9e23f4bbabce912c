"""Compiles the few loops that NumPy cannot do in one pass."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy"}
_QUICK_CACHE_TESTED_UP_TO = (0, 68)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """numba readies its whole compiler before it loads cached code: 0.3 s and 60 MB in each rank of each run.

    Cached code needs only numba's runtime. A miss still readies the compiler, when it compiles.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Function) -> Function:
    """Compile on first use and keep the machine code on disk. Kernels run without the GIL or bounds checks."""
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable, as in some containers: compile in every run.
        return cast(Function, numba.njit(**_OPTIONS)(function))
    if numba.version_info.short <= _QUICK_CACHE_TESTED_UP_TO and not numba.config.DISABLE_JIT:
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A helper of kernels. Keep it in their file: numba's cache watches only that file."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))
