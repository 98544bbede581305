"""What must not change a result, tried through the public functions on drawn inputs."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import fcmseg
from tests.anatomy import brains
from tests.core import oracle

pytestmark = pytest.mark.filterwarnings("ignore::fcmseg.FcmsegWarning")

seeds = st.integers(0, 2**16)
distances = st.sampled_from(["euclidean", "gustafson-kessel", "gath-geva", "spectral-angle"])
fuzziness = st.sampled_from([None, 1, 1.01, 1.5, 2, 3])
shapes = st.tuples(st.integers(24, 70), st.integers(24, 70)) | st.tuples(*[st.integers(9, 20)] * 3)


@st.composite
def pictures(draw, shapes=shapes, channels=st.integers(1, 4)):  # noqa: B008
    """Three classes in blotches, with noise, and channels last. It is read-only."""
    rng, shape, count = np.random.default_rng(draw(seeds)), draw(shapes), draw(channels)
    blotches = ndimage.gaussian_filter(rng.normal(size=shape), 2)
    classes = np.digitize(blotches, np.quantile(blotches, [0.3, 0.65]))
    levels = rng.permuted(np.tile([[100], [200], [300]], count), axis=0) + 10 * np.c_[:3]
    values = levels[classes] + rng.normal(0, 8, (*shape, count))
    values.flags.writeable = False
    return values


def segment(values, **options):
    return fcmseg.segment(values, 3, channel_axis=-1, **options)


@given(pictures(channels=st.integers(2, 4)), distances, fuzziness, st.booleans(), seeds)
def test_maps_sum_to_one_inside_the_mask_and_give_the_labels(values, distance, m, noise, seed):
    mask = np.random.default_rng(seed).random(values.shape[:-1]) < 0.9
    result = segment(values, mask=mask, distance=distance, m=m, noise=noise)
    maps = result.probabilities
    assert maps.min() >= 0
    np.testing.assert_allclose(maps.sum(axis=0), mask, atol=1e-5)
    np.testing.assert_array_equal(result.labels > 0, mask)
    chosen = np.take_along_axis(maps, np.maximum(result.labels, 1)[None] - 1, axis=0)[0]
    np.testing.assert_array_equal(chosen, maps.max(axis=0))


@given(pictures(), st.sampled_from([1e-20, 1e-3, 1000, 1e20]), st.sampled_from([0, 7, -5000]))
def test_units_change_no_label(values, factor, offset):
    options = {"bias": False} if offset else {}
    first, second = segment(values, **options), segment((values + offset) * factor, **options)
    assert np.mean(first.labels != second.labels) < 1e-3
    np.testing.assert_allclose(second.centers / factor - offset, first.centers, atol=0.5)


@given(pictures(), st.sampled_from(["<i2", ">u2", "i8", ">f4"]), st.sampled_from("CF"))
def test_storage_changes_no_label(values, dtype, order):
    whole = values.round()
    stored = segment(whole.astype(dtype, order=order))
    np.testing.assert_array_equal(stored.labels, segment(whole).labels)


@given(pictures(st.tuples(st.integers(24, 120), st.integers(24, 120))), st.integers(16, 64))
def test_tiled_equals_whole(values, window):
    tiled, whole = segment(values, window=window), segment(values)
    np.testing.assert_array_equal(tiled.probabilities, whole.probabilities)


@given(st.integers(1, 6), st.integers(2, 5), distances, st.sampled_from([1.2, 2, 3]), seeds)
def test_weights_equal_repeats(n_features, n_clusters, distance, m, seed):
    samples, _, start = oracle.blobs(300, n_features + 1, n_clusters, seed=seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(samples))
    model = fcmseg.FuzzyCMeans(n_clusters, m=m, init=start, distance=distance, tol=0, max_iter=4)
    weighted = model.fit(samples, sample_weight=counts).cluster_centers_
    repeated = model.fit(samples.repeat(counts, axis=0)).cluster_centers_
    np.testing.assert_allclose(weighted, repeated, atol=1e-4 * np.ptp(samples))


@settings(max_examples=8)
@given(st.integers(20_000, 150_000), st.integers(1, 9), distances, st.integers(2, 7), seeds)
def test_any_thread_count_gives_the_same_bits(n_samples, n_features, distance, threads, seed):
    samples = oracle.blobs(n_samples, n_features + 1, 3, seed=seed)[0]
    one, many = (fcmseg.FuzzyCMeans(distance=distance, threads=n) for n in (1, threads))
    np.testing.assert_array_equal(one.fit(samples).membership_, many.fit(samples).membership_)


@settings(max_examples=8)
@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3))
def test_the_order_of_a_scans_axes_changes_no_tissue_volume_or_score(axes, signs):
    scan = brains.scan(bias=0.2)
    turned = scan.as_reoriented(np.column_stack([axes, signs]))
    first, second = fcmseg.segment_brain(scan), fcmseg.segment_brain(turned)
    for code, size in first.sizes.items():
        assert second.sizes[code].amount == pytest.approx(size.amount, rel=0.01)
    found = nib.Nifti1Image(first.labels, scan.affine)
    assert set(
        fcmseg.dice(found.as_reoriented(np.column_stack([axes, signs])), found).values()
    ) == {1}


def whole_job(folder):
    """Reads, fits, draws and writes, and returns the bytes of one map."""
    folder.mkdir()
    nib.save(brains.scan(), folder / "t1.nii.gz")
    fcmseg.segment_brain(folder / "t1.nii.gz").save(folder / "out")
    return fcmseg.load(folder / "out/t1_prob_gm.nii.gz").data.tobytes()


def test_whole_jobs_on_several_threads_agree(tmp_path):
    with ThreadPoolExecutor(3) as callers:
        found = set(callers.map(whole_job, [tmp_path / name for name in "abc"]))
    assert found == {whole_job(tmp_path / "alone")}


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_whole_jobs_in_forked_workers_agree(tmp_path):
    expected = whole_job(tmp_path / "parent")
    with multiprocessing.get_context("fork").Pool(2) as workers:
        found = workers.map_async(whole_job, [tmp_path / name for name in "ab"]).get(120)
    assert set(found) == {expected}


def test_cold_processes_share_one_compile_cache(tmp_path):
    program = """
import numpy, fcmseg.core.fitting as engine
samples = numpy.arange(600.0).reshape(-1, 2) ** 2
print(engine.fit(samples, 3).model.centers.tobytes().hex())
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}

    def run(_):
        command = [sys.executable, "-c", program]
        return subprocess.run(command, env=environment, capture_output=True, check=True)

    with ThreadPoolExecutor(3) as starters:
        cold = list(starters.map(run, range(3)))
    warm = run(None)
    assert {done.stdout for done in cold} == {warm.stdout}
    assert any(b"Compiling" in done.stderr for done in cold)
    assert not warm.stderr
