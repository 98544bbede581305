"""The one way in which this package compiles a function."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, codegen, event
from numba.core.runtime import rtsys

# Numba's disk cache watches a kernel's own file only. These files are compiled into kernels that
# live elsewhere, so their checksum goes into each kernel's name. So does the processor: a cluster's
# nodes, which share a cache folder, then never write to the same file.
_SHARED_SOURCES = ("jit.py", "simd.py", "formulas.py")
_CHECKSUM = zlib.crc32(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in _SHARED_SOURCES)
    + codegen.get_host_cpu_features().encode()
)

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile a serial function that releases the GIL, and keep it on disk where possible.

    Threads come from `fcmseg.core.threads`: Numba's own do not survive a fork.
    """
    if function is None:
        return partial(kernel, **options)
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    compiled = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # no folder that could hold the cache is writable
        compiled._cache = _SharedCache(function)
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, into the body of each caller."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


class _SharedCache(caching.FunctionCache):
    """What `cache=True` installs, made quick to load and safe for rivals and a full disk."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import the whole compiler, a third of a short command's time. Compiled
        # code needs only the runtime.
        rtsys.initialize(context)
        found = self._load_overload(signature, context)
        # Two processes that save different forms of a kernel at once can pick the same file name.
        return found if found and found.signature.args == tuple(signature) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


@cache
def _explain_the_wait(kept: bool) -> None:
    logging.getLogger("fcmseg").warning(
        "Compiling fcmseg's kernels for this processor. This takes some seconds, %s.",
        "once" if kept else "in every run until NUMBA_CACHE_DIR names a writable folder",
    )


class _CompileListener(event.Listener):
    def on_start(self, started: event.Event) -> None:
        function = started.data["dispatcher"]
        is_ours = function.py_func.__module__.startswith("fcmseg.")
        if is_ours and not function.targetoptions.get("forceinline"):
            _explain_the_wait(isinstance(function._cache, _SharedCache))

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileListener())
