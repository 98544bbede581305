import numpy as np
import pytest

from fcmseg.anatomy.levels import Levels
from fcmseg.anatomy.mixing import Unmixer

T1 = Levels(np.array([[30.0], [75], [100]]), np.array([2.0]))
T1_AND_T2 = Levels(np.array([[30.0, 250], [75, 110], [100, 80]]), np.array([1.0, 1]))


def fractions(levels, values, priors=None):
    values = np.array(values, np.float32, ndmin=2)
    return Unmixer(levels, np.zeros(len(values))).fractions(values, priors)


def test_a_mixture_gets_its_fractions():
    np.testing.assert_allclose(fractions(T1, [85, 90]).T, [[0, 0.6, 0.4], [0, 0.4, 0.6]], atol=0.01)


def test_maps_saturate_beyond_the_outer_tissues():
    np.testing.assert_allclose(fractions(T1, [-1e6, 110, 1e30]).T, np.eye(3)[[0, 2, 2]], atol=2e-3)


def test_maps_are_smooth_and_monotone_and_sum_to_one():
    csf, _, white = maps = fractions(T1, np.linspace(0, 130, 1301))
    np.testing.assert_allclose(maps.sum(axis=0), 1, atol=1e-5)
    assert np.abs(np.diff(maps)).max() < 0.015
    assert np.diff(white).min() > -1e-5
    assert np.diff(csf).max() < 1e-5


def test_two_channels_tell_a_ventricles_edge_from_grey_matter():
    mixed = np.array([0.35, 0, 0.65]) @ T1_AND_T2.values  # on T1, as bright as grey matter
    np.testing.assert_allclose(fractions(T1_AND_T2, mixed[:, None]).T, [[0.35, 0, 0.65]], atol=0.03)


def test_csf_beside_bone_stays_csf():
    assert fractions(T1_AND_T2, 0.55 * T1_AND_T2.values[[0]].T)[0] == pytest.approx(1, abs=0.01)


def test_priors_decide_only_what_the_value_leaves_open():
    vague, priors = Levels(T1.values, np.array([10.0])), np.float32([[0], [0.1], [0.9]])
    assert fractions(vague, [87.5], priors)[2] > fractions(vague, [87.5])[2] + 0.2
    assert fractions(T1, [87.5], priors)[2] == pytest.approx(0.5, abs=0.02)
    np.testing.assert_allclose(
        fractions(vague, [87.5], 0 * priors), fractions(vague, [87.5]), atol=1e-5
    )
