import pickle

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fcmseg import FuzzyCMeans
from fcmseg.core import backends
from tests.core import oracle

IRIS = load_iris(as_frame=True)
EXCUSED = {"check_sample_weight_equivalence_on_dense_data": "as for KMeans, the start is random"}


@parametrize_with_checks([FuzzyCMeans()], expected_failed_checks=lambda _: EXCUSED)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_fitted_attributes_agree_with_the_methods():
    model = FuzzyCMeans(3).fit(IRIS.data)
    assert model.membership_.shape == (150, 3)
    assert (model.m_, model.converged_, model.device_) == (2, True, "cpu")
    assert len(model.objective_history_) == model.n_iter_
    np.testing.assert_array_equal(model.predict_proba(IRIS.data), model.membership_)
    np.testing.assert_array_equal(model.predict(IRIS.data), model.labels_)
    assert model.score(IRIS.data) == pytest.approx(-model.objective_, 1e-6)
    expected = oracle.squared_distances(IRIS.data.to_numpy(), model.cluster_centers_)
    np.testing.assert_allclose(model.transform(IRIS.data) ** 2, expected, rtol=1e-4)


def test_a_pipeline_is_searched_and_pickled():
    pipeline = make_pipeline(StandardScaler(), FuzzyCMeans()).set_output(transform="pandas")
    search = GridSearchCV(
        pipeline,
        {"fuzzycmeans__n_clusters": [2, 3, 6]},
        scoring="adjusted_rand_score",
        cv=KFold(3, shuffle=True, random_state=0),
    )
    best = pickle.loads(pickle.dumps(search.fit(IRIS.data, IRIS.target).best_estimator_))
    assert list(best.transform(IRIS.data)) == ["fuzzycmeans0", "fuzzycmeans1", "fuzzycmeans2"]


@pytest.mark.parametrize("distance", ["euclidean", "gath-geva"])
def test_an_outlier_has_memberships_but_is_typical_of_nothing(distance):
    model = FuzzyCMeans(3, distance=distance).fit(IRIS.data.to_numpy())
    probes = np.vstack([model.cluster_centers_[0], np.full(4, 50)])
    assert model.typicalities(probes)[0, 0] == pytest.approx(1)
    assert model.typicalities(probes)[1].max() < 0.01
    assert model.predict_proba(probes)[1].max() > 1 / 3


def test_a_memory_map_is_read_in_chunks(tmp_path, monkeypatch):
    samples = oracle.blobs(20_000, 3, 3)[0]
    np.save(tmp_path / "samples.npy", samples)
    weights = np.linspace(0, 2, 20_000)
    expected = FuzzyCMeans().fit(samples, sample_weight=weights)
    monkeypatch.setattr(backends, "_STREAMED_VALUES", 9000)
    monkeypatch.setattr(backends, "MemorySource", None)  # the whole is never packed
    mapped = np.load(tmp_path / "samples.npy", mmap_mode="r")
    found = FuzzyCMeans().fit(mapped, sample_weight=weights)
    np.testing.assert_allclose(found.cluster_centers_, expected.cluster_centers_, atol=1e-5)
