import numpy as np
import pytest

import fcmseg
from fcmseg.errors import InputError
from tests.metrics.phantoms import blobs, careless, save_raster


def test_soft_dice_by_hand():
    assert fcmseg.soft_dice([0.5, 1.0, 0.0], [1.0, 0.5, 0.5]) == {"1": pytest.approx(2 / 3.5)}


def test_equal_maps_score_1_even_as_bytes():
    stored = np.arange(256, dtype=np.uint8)
    assert fcmseg.soft_dice(stored / 255, stored) == {"1": pytest.approx(1)}


def test_hard_maps_against_labels_give_plain_dice(tmp_path):
    truth = blobs((30, 20), 3)
    guess = careless(truth, 0.2, seed=0)
    maps = np.array([guess == code for code in (1, 2, 3)], np.float32)
    files = save_raster(tmp_path / "p.tif", maps), save_raster(tmp_path / "r.tif", truth, nodata=0)
    expected = fcmseg.dice(guess, truth, ignore=0)
    assert list(fcmseg.soft_dice(*files).values()) == pytest.approx(list(expected.values()))


def test_what_is_no_probability_is_refused():
    half = np.full(3, 0.5)
    with pytest.raises(InputError, match="holds 3, which is no probability"):
        fcmseg.soft_dice(half, np.array([1, 2, 3]))
    with pytest.raises(InputError, match="holds the label 3"):
        fcmseg.soft_dice([half, half], np.array([1, 2, 3]))
    with pytest.raises(InputError, match=r"3 maps but .* 2"):
        fcmseg.soft_dice([half] * 3, [half] * 2)
