"""The same comparisons run on a real card, and without one on Numba's CUDA simulator."""

import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest

from fcmseg import FcmsegError, FuzzyCMeans
from fcmseg.core import cuda as backend
from fcmseg.core.checks import checked_init
from fcmseg.core.model import Model
from tests.core import oracle

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
needs_extra = pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs the cuda extra")


@pytest.fixture
def card(monkeypatch):
    try:
        backend.require_cuda()
    except FcmsegError as error:
        pytest.skip(str(error))
    if SIMULATED:  # each GPU thread is a Python thread there
        monkeypatch.setattr("fcmseg.core.cuda_kernels.THREADS", 4)
        monkeypatch.setattr(backend, "_MOST_BLOCKS", 2)


@pytest.mark.parametrize(
    ("n_features", "options"),
    [
        (2, {"m": 2}),
        (2, {"m": 1}),
        (2, {"m": 100}),
        (3, {"m": 1.7, "noise": True}),
        (40, {"m": 1.2}),
        (3, {"m": 2, "distance": "spectral-angle"}),
        (3, {"m": 1.5, "distance": "gustafson-kessel"}),
        (3, {"m": 2, "distance": "gath-geva", "noise": True}),
    ],
)
def test_on_card_the_fit_is_the_cpus(card, n_features, options):
    n_samples = 61 if SIMULATED else 500_003
    samples, _, start = oracle.blobs(n_samples, n_features, 3, apart=2)
    samples, start = (samples + 100).astype(np.float32), start + 100
    weights = np.linspace(0, 3, n_samples) if options["m"] != 2 else None
    cpu, gpu = (
        FuzzyCMeans(init=start, tol=0, max_iter=2, device=device, **options).fit(
            samples, sample_weight=weights
        )
        for device in ("cpu", "cuda")
    )
    assert gpu.device_ == "cuda"
    tolerance = 1e-5 * np.ptp(samples)
    np.testing.assert_allclose(gpu.cluster_centers_, cpu.cluster_centers_, atol=tolerance)
    assert gpu.objective_ == pytest.approx(cpu.objective_, 1e-4)
    assert (np.abs(gpu.membership_ - cpu.membership_) < 1e-3).mean() > 0.9999
    assert (gpu.labels_ == cpu.labels_).mean() > 0.9999


def test_on_card_rows_are_gathered_in_place(card):
    from numba import cuda

    from fcmseg.core.cuda_kernels import gather

    samples, out = np.arange(60, dtype=np.int16).reshape(20, 3), cuda.device_array((5, 3))
    index = np.array([0, 3, 3, 11, 19])
    backend._launch(gather, 5, cuda.to_device(samples), cuda.to_device(index), out)
    np.testing.assert_array_equal(out.copy_to_host(), samples[index])


def test_on_card_what_does_not_fit_is_refused(card, monkeypatch):
    from numba.cuda.cudadrv.driver import CudaAPIError

    def run_short(shape, dtype):
        error = CudaAPIError(2, "CUDA_ERROR_OUT_OF_MEMORY")
        error.code = 2
        raise error

    monkeypatch.setattr("numba.cuda.device_array", run_short)
    full = SimpleNamespace(get_memory_info=lambda: SimpleNamespace(free=10**6))
    monkeypatch.setattr("numba.cuda.current_context", lambda: full)
    with pytest.raises(FcmsegError, match=r"needs 0\.0024 GB on the card, which has 0\.001 GB"):
        FuzzyCMeans(device="cuda").fit(oracle.blobs(100_000, 3, 3)[0])


def test_on_card_too_many_sums_are_refused(card):
    model = Model(np.eye(3, 300), 2.0, "gustafson-kessel", np.tile(np.eye(300), (3, 1, 1)))
    with pytest.raises(FcmsegError, match="3 clusters of 300 features"):
        backend.CudaSamples(np.eye(5, 300)).label(model)


@pytest.mark.parametrize("gap", [np.nan, np.inf])
def test_on_card_a_gap_gets_no_label(card, gap):
    samples, _, centers = oracle.blobs(20, 2, 3)
    samples[13, 1] = gap
    with pytest.raises(FcmsegError, match="NaN"):
        backend.CudaSamples(samples).label(Model(centers, 2.0, noise_distance=9.0))


class Tensor:
    """Behaves as PyTorch's does while it tracks gradients."""

    is_cuda, shape = True, (4, 2)

    @property
    def __cuda_array_interface__(self):
        raise RuntimeError("Use var.detach() first.")

    def detach(self):
        return np.arange(8.0).reshape(self.shape)

    def reshape(self, *_):
        return self

    def __len__(self):
        return 4


def test_on_card_given_centers_come_back_from_a_tensor(card, monkeypatch):
    from numba import cuda

    monkeypatch.setattr(cuda, "as_cuda_array", cuda.to_device, raising=False)
    np.testing.assert_array_equal(checked_init(Tensor(), 4, (9, 2)), Tensor().detach())


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_gpu_arrays_stay_on_the_gpu(card, library):
    module = pytest.importorskip(library)
    samples = oracle.blobs(100_000, 3, 3)[0].astype(np.float32)
    array = module.asarray(samples, **({"device": "cuda"} if library == "torch" else {}))
    found, expected = FuzzyCMeans().fit(array), FuzzyCMeans().fit(samples)
    assert type(found.membership_) is type(found.predict(array)) is type(array)
    np.testing.assert_allclose(found.cluster_centers_, expected.cluster_centers_, atol=1e-4)


@needs_extra
def test_the_kernels_logic_on_the_simulator():
    command = [sys.executable, "-m", "pytest", __file__, "-k", "on_card", "-p", "no:cacheprovider"]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout


@needs_extra
@pytest.mark.parametrize(
    "shape",
    [
        (6, 4, 6, False, False, True),
        (16, 200, 16, False, False, False),
        (4, 5, 5, True, True, True),
    ],
)
def test_the_kernels_compile_to_ptx_in_single_precision(shape, monkeypatch):
    from numba import cuda, types

    from fcmseg.core.cuda_kernels import THREADS, Shape, kernels_for

    hopper = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: hopper)
    vector, matrix = types.float32[::1], types.float32[:, ::1]
    signatures = [
        (matrix, vector, vector, vector, types.float64[:, ::1]),
        (matrix, vector, vector, matrix, types.int32[::1], types.int32[::1]),
    ]
    for kernel, signature in zip(kernels_for(Shape(*shape), THREADS), signatures, strict=True):
        ptx, _ = cuda.compile_ptx(kernel.py_func, signature, fastmath=True, cc=(9, 0))
        assert ".entry" in ptx
        assert not any(f"{name}.f64" in ptx for name in ("fma.rn", "mul", "div.rn", "sub"))


def test_without_the_extra_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(backend, "find_spec", lambda _: None)
    with pytest.raises(FcmsegError, match=r"pip install \"\.\[cuda\]\""):
        FuzzyCMeans(device="cuda").fit(oracle.blobs(30, 2, 3)[0])


@needs_extra
def test_without_a_card_the_error_says_so(monkeypatch):
    monkeypatch.setattr("numba.cuda.is_available", lambda: False)
    with pytest.raises(FcmsegError, match="No NVIDIA card"):
        FuzzyCMeans(device="cuda").fit(oracle.blobs(30, 2, 3)[0])
