import numpy as np
import pytest
from threadpoolctl import threadpool_info

from fcmseg.spatial.bias import estimate_bias
from fcmseg.spatial.blas import serial_blas
from tests.anatomy import brains


def gain_error(found, true, valid):
    return np.log(found[valid] / true[valid]).std()


@pytest.mark.parametrize("contrast", ["t1", "t2", "pd"])
def test_a_field_is_recovered(contrast):
    values = brains.values(contrast, noise=2, bias=0.3)[None]
    field = estimate_bias(values, brains.mask(), 3)
    assert gain_error(field.gain()[0], brains.gain(0.3), brains.mask()) < 0.008


def test_an_image_without_a_field_gets_exactly_none():
    values = brains.values()[None]
    field = estimate_bias(values, brains.mask(), 3)
    assert (field.gain() == 1).all()
    np.testing.assert_array_equal(field.correct(values), values)


def test_each_channel_has_its_own():
    strengths = {"t1": 0.3, "t2": -0.2, "pd": 0.0}
    values = np.array(
        [brains.values(c, 2, b, seed) for seed, (c, b) in enumerate(strengths.items())]
    )
    gains = estimate_bias(values, brains.mask(), 3).gain()
    for found, strength in zip(gains, strengths.values(), strict=True):
        assert gain_error(found, brains.gain(strength), brains.mask()) < 0.008
    assert (gains[2] == 1).all()


def test_a_slice_and_its_windows():
    values, valid = brains.values(bias=0.4)[None, :, :, 26], brains.mask()[:, :, 26]
    field = estimate_bias(values, valid, 3)
    assert gain_error(field.gain()[0], brains.gain(0.4)[:, :, 26], valid) < 0.012
    window = (slice(5, 30), slice(11, 60))
    np.testing.assert_allclose(
        field.correct(values[:, *window], window), field.correct(values)[:, *window], rtol=1e-6
    )


def test_classes_side_by_side_are_not_taken_for_a_field():
    values = np.repeat([60.0, 80, 100], 30) + np.random.default_rng(0).normal(0, 2, (1, 80, 90))
    assert (estimate_bias(values, np.ones((80, 90), bool), 3).gain() == 1).all()


def test_negative_values_are_corrected_too():
    values, valid = brains.values(bias=0.4)[None] - 80, brains.mask()
    corrected = estimate_bias(values, valid, 3).correct(values)
    white = brains.fractions()[2] == 1
    assert corrected[0][white].std() < 0.7 * values[0][white].std()


def test_the_blas_limit_lasts_until_the_last_caller_leaves():
    def threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before, first, second = threads(), serial_blas(), serial_blas()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert set(threads()) <= {1}
    assert threads() == before
