import numpy as np
import pytest
from scipy.stats import multivariate_normal

from fcmseg.core.labelling import dissimilarities, label
from fcmseg.core.model import Model
from tests.core import oracle

ENDS = np.array([[0.0], [3.0]])
SAMPLES, _, CENTERS = oracle.blobs(1000, 3, 2, apart=1)
COVARIANCES = np.array([np.diag([1.0, 2, 3]) + 0.5, np.diag([4.0, 1, 0.5]) - 0.2])


def test_memberships_that_can_be_checked_by_eye():
    memberships, labels = label(Model(ENDS, 2.0), np.array([[1.0], [1.5], [2.0]]))
    np.testing.assert_allclose(memberships.T, [(0.8, 0.2), (0.5, 0.5), (0.2, 0.8)], rtol=1e-6)
    assert labels.tolist() == [0, 0, 1]


@pytest.mark.parametrize("m", [1.0, 1.01, 2.0, 10.0])
def test_a_sample_on_a_center_belongs_to_it_alone(m):
    assert label(Model(CENTERS, m), CENTERS)[0].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("m", [1.01, 1.3, 1.8, 2.0, 3.0, 10.0])
def test_any_m_follows_the_oracle(m):
    expected = oracle.memberships(oracle.squared_distances(SAMPLES, CENTERS), m)
    memberships, labels = label(Model(CENTERS, m), SAMPLES)
    np.testing.assert_allclose(memberships.T, expected, atol=5e-7 / min(m - 1, 1))
    np.testing.assert_array_equal(labels, memberships.argmax(axis=0))


def test_the_largest_floats_stay_finite():
    memberships, _ = label(Model(ENDS, 2.0), np.array([[3e38], [-3e38]], np.float32))
    np.testing.assert_allclose(memberships.sum(axis=0), 1)


def test_samples_outside_where_get_nothing_and_disturb_nothing():
    samples = np.tile(SAMPLES, (400, 1))
    where = np.arange(len(samples)) % 300_000 < 777
    expected = label(Model(CENTERS, 2.0), samples[where])
    samples[~where] = np.nan
    memberships, labels = label(Model(CENTERS, 2.0), samples, where)
    np.testing.assert_array_equal(memberships[:, where], expected[0])
    assert not memberships[:, ~where].any()
    assert (labels[~where] == -1).all()


def test_gath_geva_at_m_of_two_is_a_gaussian_posterior():
    priors = np.array([0.3, 0.7])
    joint = [
        prior * multivariate_normal(center, covariance).pdf(SAMPLES)
        for prior, center, covariance in zip(priors, CENTERS, COVARIANCES, strict=True)
    ]
    model = Model(CENTERS, 2.0, "gath-geva", COVARIANCES, priors)
    np.testing.assert_allclose(label(model, SAMPLES)[0], joint / sum(joint), atol=1e-5)


def test_gustafson_kessel_measures_in_ellipsoids_of_equal_volume():
    gaps = SAMPLES - CENTERS[:, None]
    norms = np.linalg.inv(COVARIANCES) * np.linalg.det(COVARIANCES)[:, None, None] ** (1 / 3)
    found = dissimilarities(Model(CENTERS, 2.0, "gustafson-kessel", COVARIANCES), SAMPLES)
    np.testing.assert_allclose(found, np.einsum("kni,kij,knj->kn", gaps, norms, gaps), rtol=1e-4)


def test_the_noise_class_lies_at_its_distance():
    memberships, labels = label(Model(ENDS, 2.0, noise_distance=4.0), np.array([[1.0], [50.0]]))
    np.testing.assert_allclose(memberships[:, 0], [4 / 6, 1 / 6, 1 / 6], rtol=1e-6)
    assert labels.tolist() == [0, 2]
