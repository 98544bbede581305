"""Keeping BLAS on one thread while many small matrix products alternate with threaded kernels.

After a threaded product OpenBLAS's workers spin for a while, and take the cores from whatever comes
next. They would also ignore `--threads`.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

from threadpoolctl import threadpool_limits

# The limit is the whole process's, so the first caller in sets it and the last one out lifts it.
_lock, _limit, _callers = Lock(), ExitStack(), 0


@contextmanager
def serial_blas() -> Iterator[None]:
    global _callers
    with _lock:
        if not _callers:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.close()
