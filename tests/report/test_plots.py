import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from fcmseg import FuzzyCMeans, search
from fcmseg.report import plots
from fcmseg.report.colors import NOISE_COLOR, class_colors, to_rgb
from fcmseg.report.plane import Plane
from tests.memory import peak_bytes


def partition(features):
    samples = (
        np.random.default_rng(0).normal(size=(90, features)) + np.repeat([0, 9, 20], 30)[:, None]
    )
    model = FuzzyCMeans(3, random_state=0).fit(samples)
    return samples, model.membership_, model.cluster_centers_


@pytest.mark.parametrize(
    ("features", "names"),
    [(1, ("feature 1", "largest")), (2, ("feature 1", "feature 2")), (5, ("component 1", "comp"))],
)
def test_samples_have_their_cluster_s_colour(features, names):
    ax = Figure().add_subplot()
    assert plots.plot_clusters(*partition(features), ax=ax) is ax
    faces = [to_hex(face).upper() for face in ax.collections[0].get_facecolors()]
    assert faces == np.repeat(class_colors(3), 30).tolist()
    assert ax.get_xlabel().startswith(names[0])
    assert ax.get_ylabel().startswith(names[1])


def test_k_means_is_drawn_hard_in_the_same_colours():
    fuzzy, hard = (
        ax.collections[0].get_facecolors()
        for ax in plots.plot_against_kmeans(*partition(3)).child_axes
    )
    np.testing.assert_array_equal(fuzzy[:, :3], hard[:, :3])
    assert fuzzy[:, 3].max() < hard[:, 3].min() == 1


def test_the_heat_map_sorts_samples_by_cluster():
    picture = plots.plot_memberships([[0, 1], [1, 0]], noise=True).images[0].get_array()
    white, (first, noise) = [255] * 3, to_rgb([class_colors(1)[0], NOISE_COLOR])
    np.testing.assert_allclose(picture * 255, [[first, white], [white, noise]], atol=1e-6)


@pytest.mark.parametrize("projection", [None, "polar"])
def test_the_radar_names_each_membership(projection):
    ax = plots.plot_radar([0.5, 0.3, 0.2], Figure().add_subplot(projection=projection))
    assert [text.get_text() for text in ax.texts] == ["1\n0.50", "2\n0.30", "3\n0.20"]


def test_curves_hold_their_values():
    assert plots.plot_objective([9, 4, 3]).lines[0].get_xydata().tolist() == [
        [1, 9],
        [2, 4],
        [3, 3],
    ]
    found = search(partition(2)[0], range(2, 5))
    drawn = plots.plot_selection(found).lines[0].get_xydata()
    np.testing.assert_array_equal(drawn, found.table[["n_clusters", "fuzzy_silhouette"]])
    assert plots.plot_selection(search(partition(2)[0], 3, [1.5, 2])).get_xlabel() == "m"


def test_names_are_text_and_a_new_figure_shows_itself():
    names = [r"$\undefined$ spent", "b"]
    ax = plots.plot_centers(partition(2)[2], feature_names=names)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == names
    assert ax.figure._repr_png_().startswith(b"\x89PNG")


def test_a_plane_through_many_features_holds_no_square_of_them():
    samples, memberships, centers = partition(5000)
    peak = peak_bytes(lambda: Plane(samples, memberships, centers, None))
    assert peak < 10 * samples.nbytes
