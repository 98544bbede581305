import numpy as np
import pandas as pd
import pytest

from fcmseg import FcmsegWarning, cluster
from fcmseg.errors import InputError, OptionError


@pytest.fixture
def frame():
    """Two groups that differ in a small unit, beside noise in a large one."""
    rng = np.random.default_rng(0)
    group = np.arange(40) % 2
    return pd.DataFrame(
        {
            "name": [f"p{n}" for n in range(40)],
            "height": (1.5 + 0.4 * group + rng.normal(0, 0.02, 40)).round(2),
            "weight": (50 + 30 * group + rng.normal(0, 2, 40)).round(1),
            "income": rng.normal(3000, 500, 40).round(2),
        }
    )


def test_columns_are_standardised_and_centres_restored(frame):
    result = cluster(frame, 2)
    assert len(set(zip(result.labels, np.arange(40) % 2, strict=True))) == 2
    expected = frame.groupby(result.labels)[result.columns].mean()
    np.testing.assert_allclose(result.centers, expected, rtol=0.03)
    assert np.diff(result.centers.mean(axis=1)) > 0
    raw = cluster(frame, 2, standardize=False)
    assert frame.income[raw.labels == 1].max() < frame.income[raw.labels == 2].min()


def test_a_data_frame_comes_back_as_it_was(frame):
    frame = frame.assign(day=pd.Timestamp("2024-01-02"), ok=True).set_index(frame.index[::-1] // 2)
    frame["grade"] = pd.Categorical(np.arange(40) % 3)
    before = frame.copy()
    result = cluster(frame, 2)
    assert result.columns == ["height", "weight", "income"]
    pd.testing.assert_frame_equal(result.table[frame.columns], before)
    pd.testing.assert_frame_equal(frame, before)
    assert result.table.cluster.tolist() == result.labels.tolist()
    assert result.summary["size"].tolist() == [20, 20]


def test_arrays_and_files_give_the_same(frame, tmp_path):
    frame.to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    expected = cluster(frame, 2).memberships
    for source in (frame.iloc[:, 1:].to_numpy(">f8"), tmp_path / "a.csv", tmp_path / "a.xlsx"):
        np.testing.assert_array_equal(cluster(source, 2).memberships, expected)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("CustomerID", np.arange(40) // 2 * 7, "identifier"),
        ("n", np.arange(40)[::-1], "identifier"),
        ("n", np.delete(np.arange(44), [3, 9, 20, 21]), "identifier"),
        ("area", [f"{n % 7:05}" for n in range(40)], "identifier"),
        ("Patient", np.arange(40) * 997, "identifier"),
        ("label", np.arange(40) % 3, "identifier"),
        ("year", 2024, "constant"),
        ("note", "", "empty"),
        ("membership_1", np.linspace(0, 1, 40), "earlier result"),
        ("spend per customer", np.arange(40) * 997, None),
        ("uric acid", np.arange(40) * 13, None),
        ("uv index", np.arange(40) % 9, None),
    ],
)
def test_what_is_a_measurement(frame, name, values, reason):
    result = cluster(frame.assign(**{name: values}), 2)
    assert result.features.carried.get(name) == reason
    assert (name in result.columns) == (reason is None)
    assert name in " ".join(result.notes())


def test_columns_can_be_chosen(frame):
    frame["id"] = np.arange(40)
    assert cluster(frame, 2, columns=["Weight, id"]).columns == ["weight", "id"]
    assert cluster(frame, 2, exclude=["income"]).columns == ["height", "weight"]
    with pytest.raises(InputError, match="no column 'age'; its columns are name, height"):
        cluster(frame, 2, columns=["age"])
    with pytest.raises(InputError, match="'name' holds no numbers"):
        cluster(frame, 2, columns=["name", "height"])
    with pytest.raises(InputError, match=r"no column of measurements, only name \(text\)"):
        cluster(frame[["name"]], 2)


def test_rows_with_gaps_stay_and_change_nothing(frame):
    expected = cluster(frame.drop([3, 7]), 2)
    frame.loc[3, "height"], frame.loc[7, "income"] = np.nan, np.inf
    result = cluster(frame, 2)
    assert np.flatnonzero(result.labels == 0).tolist() == [3, 7]
    np.testing.assert_array_equal(np.delete(result.memberships, [3, 7], 0), expected.memberships)
    assert result.table.loc[[3, 7], "cluster":].isna().all(axis=None)
    assert result.record()["unassigned"] == 2
    assert {3, 7}.isdisjoint(one["row"] for one in result.most_ambiguous(40))


def test_a_column_of_gaps_is_named(frame):
    frame.loc[10:, "income"] = np.nan
    with pytest.warns(FcmsegWarning, match=r"30 of 40 rows .* income \(30\)"):
        cluster(frame, 2)
    frame.loc[:9, "height"] = np.nan
    with pytest.raises(InputError, match="every row has a gap"):
        cluster(frame, 2)


def test_one_bad_cell_does_not_turn_a_column_into_text(frame):
    frame["weight"] = frame.weight.astype(object)
    frame.loc[5, "weight"] = "about 80"
    with pytest.raises(InputError, match=r"'about 80' \(row 5, column 'weight'\)"):
        cluster(frame, 2)


@pytest.mark.parametrize("name", ["Total", ""])
def test_units_and_totals_are_not_samples(frame, name):
    units = pd.DataFrame([["", "m", "kg", "EUR"]], columns=frame.columns)
    totals = pd.DataFrame([[name, *frame.iloc[:, 1:].sum()]], columns=frame.columns)
    with pytest.warns(FcmsegWarning, match="units|totals"):
        result = cluster(pd.concat([units, frame, totals], ignore_index=True), 2)
    assert result.labels.tolist() == [0, *cluster(frame, 2).labels, 0]


def test_far_rows_are_marginal_or_noise(frame):
    frame.loc[4, ["height", "weight"]] = 2.9, 0
    assert np.flatnonzero(cluster(frame, 2, exclude="income").profiles.marginal).tolist() == [4]
    result = cluster(frame, 2, exclude="income", noise=True)
    assert (result.labels[4], result.classes[2]["name"]) == (3, "noise")
    assert result.summary.loc[3, "height":].isna().all()


def test_the_spectral_angle_compares_proportions():
    sizes = np.random.default_rng(0).uniform(1, 100, (60, 1))
    result = cluster(sizes * np.tile([[1, 3], [8, 2]], (30, 1)), 2, distance="spectral-angle")
    assert result.labels.tolist() == [1, 2] * 30
    np.testing.assert_allclose(result.centers[0], sizes[::2].mean() * np.array([1, 3]), rtol=1e-4)


def test_rows_that_moved_are_matched_by_their_key(frame):
    earlier = frame.copy()
    earlier.loc[2, ["height", "weight"]] = frame.loc[1, ["height", "weight"]]
    result = cluster(frame, 2, previous=earlier.iloc[:0:-1])
    assert np.flatnonzero(result.profiles.moved).tolist() == [2]
    table = result.table
    assert table.previous_cluster[2] == 3 - table.cluster[2]
    assert table.loc[0, "previous_cluster":].isna().all()
    unnamed = cluster(frame.iloc[:, 1:], 2, previous=earlier.iloc[:, 1:])
    assert np.flatnonzero(unnamed.profiles.moved).tolist() == [2]
    with pytest.raises(InputError, match="--key"):
        cluster(frame, 2, previous=earlier.assign(name="x"))
    with pytest.raises(OptionError, match="--previous"):
        cluster(frame, 2, key="name")


def test_the_sample_has_three_interests_and_ambiguous_viewers_between(samples):
    result = cluster(samples / "simulated_viewers.csv")
    assert len(result.centers) == 3
    np.testing.assert_array_equal(
        result.memberships, cluster(samples / "simulated_viewers.csv", 3).memberships
    )
    between = result.table.simulated_interest.str.contains(" and ").to_numpy()
    assert between.sum() == 250
    assert between[result.profiles.most_ambiguous(100)].all()


def test_a_result_shows_itself_with_names_as_text(frame):
    page = cluster(frame.rename(columns={"height": "<b>$\\x$ 身長"}), 1)._repr_html_()
    assert "&lt;b&gt;" in page
    assert "data:image/png" in page


def test_two_groups_side_by_side_stay_two_when_standardising_stretches_them():
    samples = np.random.default_rng(0).normal(size=(200, 2))
    samples[::2, 0] += 12
    assert cluster(samples, range(2, 9)).selection.n_clusters == 2


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_any_unit_can_be_standardised(frame, unit):
    scaled = frame.assign(weight=frame.weight * unit)
    assert len(set(zip(cluster(scaled, 2).labels, np.arange(40) % 2, strict=True))) == 2


def test_a_wild_value_is_named(frame):
    frame.loc[7, "weight"] = 99999
    with pytest.warns(FcmsegWarning, match=r"99999 \(row 7, column 'weight'\)"):
        cluster(frame, 2)


def test_record_numbers_are_not_measurements(frame):
    numbers = np.random.default_rng(0).choice(10**7, 40, replace=False)
    result = cluster(frame.assign(MRN=numbers, pid=numbers, NHS_no=numbers, paid=numbers), 2)
    assert result.columns == ["height", "weight", "income", "paid"]


def test_every_column_of_a_bare_array_is_clustered(frame):
    assert cluster(np.column_stack([np.arange(40), frame.height]), 2).centers.shape == (2, 2)


def test_too_many_clusters_are_refused_at_once(frame):
    with pytest.raises(OptionError, match="at most 255 clusters"):
        cluster(frame, 256)
