import numpy as np
import pytest

from fcmseg import FcmsegError, FuzzyCMeans
from fcmseg.core.dask import DaskSource
from tests.core import oracle

da = pytest.importorskip("dask.array")
SAMPLES = oracle.blobs(30_000, 3, 4)[0]


def assert_same_as_in_memory(array, samples=SAMPLES, weights=None, **options):
    expected = FuzzyCMeans(4, **options).fit(samples, sample_weight=weights)
    found = FuzzyCMeans(4, **options).fit(array, sample_weight=weights)
    assert found.device_ == "dask"
    assert isinstance(found.membership_, da.Array)
    np.testing.assert_allclose(found.cluster_centers_, expected.cluster_centers_, atol=1e-4)
    np.testing.assert_allclose(found.membership_.compute(), expected.membership_, atol=1e-4)
    np.testing.assert_array_equal(found.predict(array).compute(), expected.labels_)


def test_ragged_chunks_with_weights_and_covariances():
    array = da.from_array(SAMPLES, chunks=((7, 0, 20_000, 9993), (2, 1)))
    assert_same_as_in_memory(array, weights=np.linspace(0, 1, 30_000), distance="gath-geva")


def test_chunks_of_unknown_size():
    array = da.from_array(SAMPLES, chunks=(9000, 3))
    assert_same_as_in_memory(array[array[:, 0] > -4], SAMPLES[SAMPLES[:, 0] > -4])


def test_a_gap_is_refused():
    samples = SAMPLES.copy()
    samples[12_345] = np.nan
    with pytest.raises(FcmsegError, match="NaN"):
        FuzzyCMeans().fit(da.from_array(samples, chunks=(9000, 3)))


def test_a_cluster_that_loses_a_worker_gives_the_same_result(scheduler, monkeypatch):
    from distributed import Client, futures_of

    passes, sums = [], DaskSource.sums

    def sums_with_a_loss(source, model):
        passes.append(futures_of(source.parts))
        if len(passes) == 2:
            scheduler.kill_a_worker()
        return sums(source, model)

    monkeypatch.setattr(DaskSource, "sums", sums_with_a_loss)
    with Client(scheduler.address):
        assert_same_as_in_memory(da.from_array(SAMPLES, chunks=(5000, 3)))
    assert len(passes) > 2
    assert len(passes[0]) == 6, "the packed chunks stay on the workers"
