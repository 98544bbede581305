import errno
import runpy

import numpy as np
import pytest
from numba.core import caching, config

SOURCE = """
from fcmseg.core.jit import kernel

@kernel
def second(values):
    return values[1]
"""
VALUES = np.arange(8.0)


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Defines the kernel anew, as another process would, on a cache of its own."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    (tmp_path / "module.py").write_text(SOURCE)
    return lambda: runpy.run_path(str(tmp_path / "module.py"), run_name="fcmseg.example")["second"]


def test_a_kernel_is_compiled_once(fresh):
    fresh()(VALUES)
    again = fresh()
    assert again(VALUES) == 1
    assert again.stats.cache_hits
    assert not again.stats.cache_misses


def test_a_file_that_a_rival_filled_with_another_form_is_not_trusted(fresh, tmp_path):
    first = fresh()
    first(VALUES[::2]), first(VALUES)
    strided, contiguous = sorted(tmp_path.rglob("*.nbc"))
    strided.write_bytes(contiguous.read_bytes())
    assert fresh()(VALUES[::2]) == 2


def test_a_full_disk_costs_only_the_cache(fresh, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "save", fail)
    assert fresh()(VALUES) == 1


def test_no_writable_folder_costs_only_the_cache(fresh, monkeypatch, tmp_path, caplog):
    def fail(**_):
        raise PermissionError

    monkeypatch.setattr("tempfile.TemporaryFile", fail)
    assert fresh()(VALUES) == 1
    assert not list(tmp_path.rglob("*.nbc"))
    assert "NUMBA_CACHE_DIR" in caplog.text
