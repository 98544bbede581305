"""Data and settings at the edge of what float32 kernels can hold."""

import re

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from fcmseg import FcmsegError, FcmsegWarning, FuzzyCMeans
from fcmseg.core.fitting import fit
from fcmseg.core.frame import Frame
from fcmseg.core.histogram import histogram
from fcmseg.core.labelling import dissimilarities, label
from fcmseg.core.model import Model
from fcmseg.core.starts import Starter
from fcmseg.core.sums import MemorySource
from tests.core import oracle
from tests.memory import peak_bytes

SAMPLES, TRUTH, CENTERS = oracle.blobs(900, 3, 3, apart=12)
NO_DATA = np.full((1, 3), -3.4e38)
pytestmark = pytest.mark.filterwarnings("error::fcmseg.FcmsegWarning")


@pytest.mark.filterwarnings("ignore:The fit collapsed")
@pytest.mark.parametrize(("n_clusters", "m"), [(3, 100), (8, 50), (200, 20)])
def test_a_large_m_follows_the_oracle(n_clusters, m):
    samples, _, start = oracle.blobs(2000, 3, n_clusters)
    found = fit(samples, n_clusters, m=m, init=start, tol=0, max_iter=1)
    expected = oracle.fit(samples, start, m, 1)
    np.testing.assert_allclose(found.model.centers, expected, atol=1e-5 * np.ptp(samples))
    assert found.history[0] == pytest.approx(oracle.objective(samples, start, m), rel=1e-3, abs=0)


def test_at_a_large_m_a_sample_holds_the_center_that_it_lies_on():
    found = fit(SAMPLES, 3, m=100, init=SAMPLES[:3], tol=0, max_iter=1)
    np.testing.assert_allclose(found.model.centers, SAMPLES[:3], atol=1e-5)


@pytest.mark.parametrize("n_far", [1, 3, 30])
def test_far_centers_do_not_blur_the_near_ones(n_far):
    far = 1e9 * np.arange(1, n_far + 1)[:, None] * np.ones(3)
    centers = np.vstack([CENTERS[: min(n_far, 3)], far])
    found = dissimilarities(Model(centers, 2.0), SAMPLES)
    np.testing.assert_allclose(found.T, oracle.squared_distances(SAMPLES, centers), rtol=1e-3)


@pytest.mark.parametrize("gain", [1e-24, 1e20])
def test_distances_and_typicalities_survive_any_units(gain):
    scaled = (SAMPLES * gain).astype(np.float32)
    found, expected = FuzzyCMeans().fit(scaled), FuzzyCMeans().fit(SAMPLES)
    np.testing.assert_allclose(found.transform(scaled) / gain, expected.transform(SAMPLES), 1e-3)
    np.testing.assert_allclose(found.typicalities(scaled), expected.typicalities(SAMPLES), 1e-3)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (SAMPLES * 1e200, {}, "spread is about .e.200"),
        (SAMPLES * 1e-200, {}, "spread is about .e-200"),
        (np.vstack([SAMPLES, NO_DATA]), {}, "no-data codes"),
        (np.vstack([SAMPLES, NO_DATA.repeat(2000, axis=0)]), {}, "has 2 distinct values"),
        (SAMPLES, {"init": np.vstack([CENTERS[:2], NO_DATA])}, "times the data's spread"),
        (SAMPLES, {"init": [[1, 2, 3], [4]]}, "init must be"),
        (SAMPLES, {"m": 1000}, "m must be at most 450"),
    ],
)
def test_what_cannot_be_held_is_refused(samples, options, message):
    with pytest.raises(FcmsegError, match=message):
        fit(samples, 3, **options)


@pytest.mark.parametrize("noise", [True, np.True_])
def test_the_noise_class_takes_a_no_data_code(noise):
    samples = np.vstack([SAMPLES, NO_DATA])
    labels = label(fit(samples, 3, noise=noise).model, samples)[1]
    assert labels[-1] == 3
    assert adjusted_rand_score(TRUTH, labels[:-1]) > 0.98


def test_a_subnormal_range_stays_inside_the_histogram():
    assert histogram(np.array([0, 0, 1e-310]), None, 1.0)[1].tolist() == [3]


@pytest.mark.parametrize("distance", ["gustafson-kessel", "gath-geva"])
def test_ellipsoids_settle_on_repeated_features(distance):
    samples = oracle.blobs(900, 3, 3, apart=6)[0][:, [0, 0, 1, 1, 2]] * [1, 3, 1, 0.7, 1]
    assert fit(samples, 3, distance=distance).converged


def test_collapsed_ellipsoids_are_reported():
    with pytest.warns(FcmsegWarning, match="collapsed at m = 6"):
        fit(load_digits().data[:600, 20:44], 10, m=6, distance="gustafson-kessel")


def test_the_arms_of_a_cross_have_not_collapsed():
    arm = np.random.default_rng(0).normal(size=(500, 2)) * [10, 0.3]
    samples = np.vstack([arm, -arm, arm[:, ::-1], -arm[:, ::-1]])
    shapes = np.array([np.diag([100, 0.1]), np.diag([0.1, 100])])
    assert not fit(
        samples, 2, init=Model(np.zeros((2, 2)), 2.0, "gustafson-kessel", shapes)
    ).warnings


def test_the_m_that_a_warning_names_is_usable():
    samples = load_digits().data[:600, 20:44]
    with pytest.warns(FcmsegWarning, match="collapsed"):
        advice = fit(samples, 10, m=6).warnings[0]
    assert not fit(samples, 10, m=float(re.search(r"Use m = (\S+)", advice)[1])).warnings


def test_a_pass_holds_few_copies_of_large_sums():
    samples, _, centers = oracle.blobs(128 * 288, 100, 12)
    source = MemorySource(samples, Frame.around(samples[:512]))
    model = Model(centers, 2.0, "gustafson-kessel", np.tile(np.eye(100), (12, 1, 1)))
    assert peak_bytes(lambda: source.sums(model)) < 50 * model.covariances.nbytes


def test_seeding_holds_no_table_of_every_distance():
    samples = oracle.blobs(40_000, 2, 100, apart=100)[0]
    starter = Starter(samples, Frame.around(samples[:512]), 100, np.random.default_rng(0))
    assert peak_bytes(lambda: starter.draw("k-means++", 2)) < 4 * 100 * len(samples)


def test_covariances_too_large_to_hold_are_refused():
    samples = np.random.default_rng(0).normal(size=(10, 3000))
    with pytest.raises(FcmsegError, match="at most 2,896 features, not 3,000"):
        fit(samples, 2, distance="gath-geva")
