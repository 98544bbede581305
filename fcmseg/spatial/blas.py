"""Keeping BLAS on one thread while many small matrix products alternate with threaded kernels.

After a threaded product OpenBLAS's workers spin for a while, and take the cores from whatever comes
next. They would also ignore `--threads`.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

# The limit is the whole process's, so the first caller in sets it and the last one out lifts it.
_lock, _limit, _callers = Lock(), ExitStack(), 0


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes 5 ms. Only NumPy's matters, and it is loaded by then."""
    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    global _callers
    with _lock:
        if not _callers:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.close()
