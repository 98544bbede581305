import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits

from fcmseg import FcmsegWarning, search
from fcmseg.errors import InputError, OptionError


def blobs(count, features=2, size=60, apart=7):
    """At random places, so that some lie much nearer each other than the rest."""
    rng = np.random.default_rng(count)
    centers = rng.uniform(size=(count, features))
    centers *= apart / pdist(centers).min()
    return np.repeat(centers, size, axis=0) + rng.normal(size=(count * size, features))


@pytest.mark.parametrize("count", range(2, 13))
def test_the_true_count_is_found(count):
    assert search(blobs(count, features=2 + count % 3)).n_clusters == count


def test_a_small_group_that_the_usual_m_overlooks_is_counted():
    rng = np.random.default_rng(0)
    centers = np.repeat([[0] * 8, [6] + [0] * 7, [0, 30] + [0] * 6], [400, 50, 200], axis=0)
    samples = centers + rng.normal(size=centers.shape)
    assert search(samples, range(2, 6), m=2).n_clusters == 2
    found = search(samples, range(2, 6))
    assert (found.n_clusters, found.m) == (3, 1.5)


def test_near_blobs_are_not_joined_as_the_usual_indices_would():
    centers = np.repeat([[0, 0], [7, 0], [100, 0]], 100, axis=0)
    found = search(centers + np.random.default_rng(0).normal(size=(300, 2)), range(2, 6))
    assert found.n_clusters == 3
    table = found.table.set_index("n_clusters")
    assert table.partition_coefficient.idxmax() == table.fuzzy_silhouette.idxmax() == 2
    assert table.recommended.tolist() == [False, True, False, False]


def test_the_steps_of_ratings_are_not_gaps():
    found = search(np.random.default_rng(0).integers(1, 6, (1500, 2)), [2, 3, 4, 5, 6])
    assert "none gives clusters that are all distinct" in found.reason


def test_elongated_clusters_are_counted_with_their_own_distance():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(900, 2)) * [4, 0.5] + np.repeat([[0, 0], [0, 9], [0, 18]], 300, 0)
    assert search(samples, range(2, 6), distance="gustafson-kessel").n_clusters == 3


def test_the_search_over_m_avoids_collapse():
    found = search(load_digits().data[:600], 10, "search")
    assert [one.m for one in found.finalists()] == [1.1, 1.25, 1.5, 1.75, 2, 2.5, 3]
    assert found.candidates[-1].collapsed
    assert found.m < 1.43
    json.dumps(found.to_dict(), allow_nan=False)


def test_few_rows_of_many_features():
    rng = np.random.default_rng(0)
    samples = np.repeat(rng.normal(size=(3, 500)), 15, axis=0) + rng.normal(size=(45, 500)) / 4
    found = search(samples, range(2, 5))
    means = samples.reshape(3, 15, -1).mean(axis=1)
    np.testing.assert_allclose(found.model.centers, means[means.mean(axis=1).argsort()], atol=0.02)


def test_both_at_once_on_a_sample():
    found = search(blobs(4, size=2000), range(3, 6), [1.5, 2], sample_size=500)
    assert (found.n_clusters, found.n_samples, len(found.candidates)) == (4, 500, 6)


def test_a_best_count_at_the_end_of_the_range_is_doubted():
    with pytest.warns(FcmsegWarning, match="more may do better"):
        assert search(blobs(6, apart=30), [5, 6]).warnings


@pytest.mark.filterwarnings("error")
def test_counts_stop_at_the_distinct_values():
    found = search(np.repeat([[0], [100], [110]], 50, axis=0))
    assert [one.n_clusters for one in found.candidates] == [2, 3]
    assert found.n_clusters == 3


def test_refusals():
    with pytest.raises(InputError, match="1 distinct value"):
        search(np.ones((30, 2)))
    with pytest.raises(OptionError, match="'auto'"):
        search(blobs(2), "many")
    with pytest.raises(OptionError, match="m must be"):
        search(blobs(2), 2, [0.5, 2])


def test_nullable_columns_are_numbers():
    frame = pd.DataFrame({"a": [0.5, 0.6, 0.7, 9.5, 9.6, 9.7], "b": [1, 2, 1, 8, 9, 9]})
    assert search(frame.convert_dtypes()).n_clusters == 2
