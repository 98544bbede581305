import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import adjusted_rand_score

from fcmseg import FcmsegError, FcmsegWarning
from fcmseg.core.collapse import collapse_limit
from fcmseg.core.fitting import fit
from fcmseg.core.labelling import label
from fcmseg.core.model import DISTANCES, Model
from fcmseg.core.threads import thread_limit
from tests.core import oracle

IRIS = load_iris().data
pytestmark = pytest.mark.filterwarnings("error::fcmseg.FcmsegWarning")


def labels_of(samples, n_clusters, **options):
    return label(fit(samples, n_clusters, **options).model, samples)[1]


@pytest.mark.parametrize("init", ["k-means++", "k-means", "random"])
def test_iris_gives_the_published_result(init):
    found = fit(IRIS, 3, m=2, init=init)
    published = [
        (5.003966, 3.414089, 1.482816, 0.253546),
        (5.888932, 2.761069, 4.363952, 1.397315),
        (6.775011, 3.052382, 5.646782, 2.053547),
    ]
    np.testing.assert_allclose(found.model.centers, published, atol=5e-6)
    np.testing.assert_allclose(oracle.fit(IRIS, IRIS[::50], 2, 200), published, atol=5e-6)
    assert found.objective == pytest.approx(60.50571, abs=2e-5)
    assert found.converged
    assert np.diff(found.history).max() <= 1e-4


@pytest.mark.filterwarnings("ignore:The fit collapsed")
@given(
    n_samples=st.integers(20, 1500),
    n_features=st.integers(1, 13),
    n_clusters=st.integers(1, 9),
    m=st.sampled_from([1.05, 1.5, 2, 2.7, 10]),
    weighted=st.booleans(),
)
def test_plain_passes_follow_the_oracle(n_samples, n_features, n_clusters, m, weighted):
    samples, _, start = oracle.blobs(n_samples, n_features, n_clusters)
    weights = np.random.default_rng(1).uniform(0, 1e6, n_samples) if weighted else None
    found = fit(samples, n_clusters, m=m, init=start, weights=weights, tol=0, max_iter=3)
    weights = weights if weighted else 1.0
    expected = oracle.fit(samples, start, m, 3, weights)
    assert found.n_iter == 3
    np.testing.assert_allclose(found.model.centers, expected, atol=1e-5 * np.ptp(samples))
    assert found.objective == pytest.approx(oracle.objective(samples, expected, m, weights), 1e-4)


@pytest.mark.parametrize(
    ("n_features", "dtype"), [(1, np.int16), (1, np.float32), (1, np.float64), (3, np.float32)]
)
def test_the_shortcuts_reach_the_answer_of_plain_passes(n_features, dtype):
    samples = (50 * oracle.blobs(30_000, n_features, 3, seed=3)[0]).astype(dtype)
    found = fit(samples, 3)
    expected = oracle.fit(samples, found.model.centers, 2, 60)
    np.testing.assert_allclose(found.model.centers, expected, atol=1e-5 * np.ptp(samples))
    assert found.objective == pytest.approx(oracle.objective(samples, expected, 2), 1e-5)


def test_a_far_value_does_not_coarsen_the_histogram():
    samples = oracle.blobs(20_000, 1, 2, seed=3)[0]
    samples[0] = 1e7
    start = np.array([[-10.0], [8.0], [1e7]])
    found = fit(samples, 3, init=start, m=2).model.centers
    np.testing.assert_allclose(found, oracle.fit(samples, start, 2, 50), atol=1e-4)


def test_m_of_one_is_k_means():
    expected = KMeans(3, init=IRIS[::50], n_init=1, tol=0).fit(IRIS)
    found = fit(IRIS, 3, m=1, init=IRIS[::50])
    np.testing.assert_allclose(found.model.centers, expected.cluster_centers_, atol=1e-5)
    assert found.objective == pytest.approx(expected.inertia_, 1e-5)
    assert set(np.unique(label(found.model, IRIS)[0])) == {0, 1}


@pytest.mark.parametrize("distance", ["euclidean", "gustafson-kessel", "gath-geva"])
@pytest.mark.parametrize(("gain", "offset"), [(1e-20, 0), (1e20, 0), (1000, 7), (1, 2**20)])
def test_units_do_not_matter(distance, gain, offset):
    samples = np.round(8 * oracle.blobs(900, 3, 3)[0])
    moved = (samples * gain + offset).astype(np.float32)
    expected = labels_of(samples, 3, distance=distance)
    np.testing.assert_array_equal(labels_of(moved, 3, distance=distance), expected)


@pytest.mark.parametrize(
    "stored",
    [
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(">i2"),
        lambda x: x.astype(np.int64),
        lambda x: x.astype(np.float16),
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=0)[::2],
        lambda x: np.broadcast_to(x, x.shape),
    ],
)
def test_storage_does_not_matter(stored):
    samples = np.round(10 * IRIS)
    other = stored(samples)
    np.testing.assert_array_equal(fit(other, 3).model.centers, fit(samples, 3).model.centers)
    np.testing.assert_array_equal(other, np.round(10 * IRIS))


@pytest.mark.parametrize("distance", DISTANCES)
def test_any_thread_count_gives_the_same_bits(distance):
    samples = oracle.blobs(200_000, 4, 4)[0]
    centers = []
    for threads in (1, 2, 5):
        with thread_limit(threads):
            centers.append(fit(samples, 4, distance=distance).model.centers.tobytes())
    assert len(set(centers)) == 1


def test_seeds_agree_on_the_order_and_leave_numpy_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    runs = [labels_of(IRIS, 3, random_state=seed) for seed in (0, 1, 2, None)]
    assert (np.array(runs) == runs[0]).all()
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_given_centers_keep_their_order():
    centers = fit(IRIS, 3, init=IRIS[[100, 0, 50]]).model.centers
    assert centers.mean(axis=1).argsort().tolist() == [1, 2, 0]


@pytest.mark.parametrize("n_samples", [150, 20_000])
def test_weights_equal_repeats(n_samples):
    samples, _, start = oracle.blobs(n_samples, 2, 3)
    counts = np.random.default_rng(0).integers(0, 4, n_samples)
    weighted = fit(samples, 3, init=start, weights=counts)
    repeated = fit(samples.repeat(counts, axis=0), 3, init=start)
    np.testing.assert_allclose(weighted.model.centers, repeated.model.centers, atol=1e-4)
    assert weighted.objective == pytest.approx(repeated.objective, 1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_many_separated_blobs_are_all_found(seed):
    corners = 12.0 * np.indices((6, 5)).reshape(2, -1).T
    truth = np.arange(1800) % 30
    samples = corners[truth] + np.random.default_rng(seed).normal(size=(1800, 2))
    assert adjusted_rand_score(truth, labels_of(samples, 30, n_init=1, random_state=seed)) == 1


@pytest.mark.parametrize("seed", range(5))
def test_outliers_do_not_capture_a_start(seed):
    samples, truth, _ = oracle.blobs(3000, 2, 4, apart=15, seed=2)
    spoilt = np.vstack([samples, [(400, 0), (0, -400), (300, 300)]])
    assert adjusted_rand_score(truth, labels_of(spoilt, 4, random_state=seed)[:-3]) > 0.99


def test_restarts_keep_the_best():
    once, often = (
        np.array([fit(IRIS, 9, m=1.2, n_init=n, random_state=seed).objective for seed in range(5)])
        for n in (1, 10)
    )
    assert (often <= once + 1e-4).all()
    assert often.mean() < 0.995 * once.mean()


def test_a_rare_value_among_repeats_gets_its_cluster():
    samples = np.zeros((100_000, 2))
    samples[77_777] = 5
    np.testing.assert_allclose(fit(samples, 2).model.centers, [(0, 0), (5, 5)], atol=1e-6)


def test_the_default_m_is_lowered_until_nothing_collapses():
    digits = load_digits().data
    assert collapse_limit(digits) == pytest.approx(1.43, abs=0.01)
    model = fit(digits, 10).model
    assert model.m < 1.43
    assert label(model, digits)[0].max(axis=0).mean() > 0.5
    with pytest.warns(FcmsegWarning, match=r"collapsed at m = 2.*m = 1\.3"):
        assert fit(digits, 10, m=2).warnings


def test_weak_blobs_in_200_features_are_found():
    samples, truth, _ = oracle.blobs(2000, 200, 5, apart=0.5)
    assert adjusted_rand_score(truth, labels_of(samples, 5)) > 0.95


@pytest.mark.parametrize("n_features", [4, 5, 10])
def test_data_without_clusters_still_gets_distinct_centers(n_features):
    samples = np.random.default_rng(0).normal(size=(30_000, n_features))
    assert pdist(fit(samples, 4).model.centers).min() > 0.05


def test_stopping_early_is_reported():
    with pytest.warns(FcmsegWarning, match="still moving after 2 passes"):
        assert not fit(IRIS, 3, max_iter=2).converged


@pytest.mark.parametrize("distance", ["gustafson-kessel", "gath-geva"])
def test_ellipsoids_follow_slanted_clusters(distance):
    rng = np.random.default_rng(0)
    truth = np.arange(2000) % 2
    along, across = rng.normal(0, 3, 2000) + 5 * truth, rng.normal(0, 0.3, 2000) + 3 * truth
    samples = np.column_stack([along + across, along - across, np.ones(2000)])
    assert adjusted_rand_score(truth, labels_of(samples, 2)) < 0.7
    assert adjusted_rand_score(truth, labels_of(samples, 2, distance=distance)) > 0.99


def test_the_spectral_angle_ignores_brightness():
    rng = np.random.default_rng(0)
    truth = np.arange(900) % 3
    spectra = np.array([(1, 2, 3), (3, 2, 1), (2, 2, 2)])[truth] + rng.normal(0, 0.05, (900, 3))
    samples = spectra * rng.uniform(0.1, 100, (900, 1))
    assert adjusted_rand_score(truth, labels_of(samples, 3, distance="spectral-angle")) == 1


@pytest.mark.parametrize("distance", ["euclidean", "gustafson-kessel", "gath-geva"])
def test_the_noise_class_takes_the_outliers(distance):
    samples, truth, centers = oracle.blobs(1500, 2, 3, apart=15, seed=2)
    strays = np.random.default_rng(0).uniform(-2000, 2000, (60, 2))
    model = fit(np.vstack([samples, strays]), 3, noise=True, distance=distance).model
    assert (label(model, strays)[1] == 3).all()
    assert adjusted_rand_score(truth, label(model, samples)[1]) > 0.98
    np.testing.assert_allclose(np.sort(model.centers, 0), np.sort(centers, 0), atol=0.2)


def test_a_model_survives_json_and_continues_a_fit():
    model = fit(IRIS, 3, distance="gath-geva", noise=True).model
    again = fit(IRIS, 3, init=Model.from_dict(model.to_dict()))
    assert again.n_iter <= 2
    np.testing.assert_allclose(again.model.covariances, model.covariances, atol=1e-5)


def test_one_cluster_is_always_allowed():
    assert fit(np.full((5, 2), 7.0), 1).model.centers.tolist() == [[7, 7]]


def with_value(value, n_features):
    samples = oracle.blobs(50_000, n_features, 3)[0]
    samples[33_333] = value
    return samples


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (np.ones((50, 2)), {}, "1 distinct value, fewer than the 3 clusters"),
        (np.arange(20_000)[:, None] % 2, {}, "2 distinct values, fewer than the 3 clusters"),
        (IRIS, {"weights": np.arange(150) < 2}, "2 distinct values"),
        (IRIS[:2], {}, "2 samples.*fewer than the 3 clusters"),
        (with_value(np.nan, 1), {}, "NaN or infinite"),
        (with_value(np.inf, 2), {}, "NaN or infinite"),
        (IRIS, {"m": 0.5}, "m must be a number of 1 or more, not 0.5"),
        (IRIS, {"m": np.nan}, "m must be"),
        (IRIS, {"init": IRIS[:2]}, r"shape \(2, 4\)"),
        (IRIS, {"init": "best"}, "init must be"),
        (IRIS, {"weights": -np.ones(150)}, "not negative"),
        (IRIS, {"distance": "manhattan"}, "distance must be"),
        (IRIS, {"device": "tpu"}, "device must be"),
        (IRIS, {"random_state": -1}, "seed"),
    ],
)
def test_refusals(samples, options, message):
    with pytest.raises(ValueError, match=message) as refusal:
        fit(samples, 3, **options)
    assert isinstance(refusal.value, FcmsegError)
