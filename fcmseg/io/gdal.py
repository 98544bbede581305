"""How GDAL is used here: on local files only, with a small cache, from many threads."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar
from weakref import WeakSet

import rasterio
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader

from fcmseg.core.threads import thread_count, thread_limit
from fcmseg.io.refusals import ignoring

TILE = 512  # pixels a side: the tiles that are written, and the windows that jobs read

# Formats that hold their own pixels. GDAL's other drivers include clients of web services.
DRIVERS = (
    *("GTiff", "JP2OpenJPEG", "PNG", "JPEG", "ENVI", "EHdr", "HFA", "BMP", "GIF", "WEBP"),
    *("AAIGrid", "RRASTER", "RST", "SAGA", "netCDF"),
)
_OPTIONS = {
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",  # closes GDAL's network file systems
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    # Without these, the missing part of a truncated file reads as grey or as zeros.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
}
# Bytes of GDAL's block cache, whose default is 5 % of the machine's memory.
_MIN_CACHE = 32 * 2**20
_MAX_CACHE = 384 * 2**20


def open_dataset(name: str, drivers: tuple[str, ...] = DRIVERS) -> Any:
    with session(), ignoring(category=NotGeoreferencedWarning):
        return DatasetReader(name, driver=list(drivers))


@contextmanager
def session() -> Iterator[None]:
    """The settings under which GDAL is called. The caller's own come back afterwards."""
    with rasterio.Env(GDAL_NUM_THREADS=str(thread_count()), **_OPTIONS), _cache.bounded():
        yield


class Handles:
    """The open datasets of one raster. A dataset serves one thread at a time.

    Tiled files get a dataset per thread. Where a block is wider than a window, the threads
    share one, since each dataset would decode the block again for its own cache; the codec
    then takes the threads.
    """

    alive: ClassVar[WeakSet["Handles"]] = WeakSet()

    def __init__(self, name: str, driver: str, stripe_bytes: int) -> None:
        self.name, self.driver, self.stripe_bytes = name, driver, stripe_bytes
        self._codec_threads = thread_count() if stripe_bytes else 1
        self.reset()
        with _cache.lock:
            self.alive.add(self)

    def reset(self) -> None:
        self._idle: list[Any] = []
        self._turn = threading.BoundedSemaphore(1 if self.stripe_bytes else 16)

    @contextmanager
    def borrowed(self) -> Iterator[Any]:
        with self._turn, thread_limit(self._codec_threads), session():
            try:
                dataset = self._idle.pop()
            except IndexError:
                dataset = open_dataset(self.name, (self.driver,))
            yield dataset
            self._idle.append(dataset)

    def __reduce__(self) -> tuple[Any, ...]:
        return Handles, (self.name, self.driver, self.stripe_bytes)


class _Cache:
    """GDAL has one cache for the process, so the bound holds until the last thread is done."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._users = self._callers_size = 0

    @contextmanager
    def bounded(self) -> Iterator[None]:
        with self.lock:
            if not self._users:
                self._callers_size = get_gdal_config("GDAL_CACHEMAX")
                needed = _MIN_CACHE + sum(handles.stripe_bytes for handles in Handles.alive)
                set_gdal_config("GDAL_CACHEMAX", min(needed, _MAX_CACHE))
            self._users += 1
        try:
            yield
        finally:
            with self.lock:
                self._users -= 1
                if not self._users:
                    set_gdal_config("GDAL_CACHEMAX", self._callers_size)


_cache = _Cache()


def _after_fork() -> None:
    for handles in Handles.alive:  # a child would share the parent's file positions
        handles.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
