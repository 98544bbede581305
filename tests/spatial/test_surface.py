import numpy as np
import pytest

from fcmseg.spatial.surface import cheapest_region

SPACING = (1.0, 2.0, 1.5)


def radius(shape=(44, 24, 30)):
    axes = zip(np.indices(shape, sparse=True), SPACING, (20, 23, 21), strict=True)
    return np.sqrt(sum((index * size - center) ** 2 for index, size, center in axes))


@pytest.mark.parametrize("start", [0.0, 1.0])
def test_the_surface_follows_a_cheap_shell_and_bridges_a_gap_in_it(start):
    cost = np.where(np.abs(radius() - 14) < 2, 0.02, 1.0)
    cost[:20, 11:13, 13:16] = 1
    gain = np.select([radius() < 8, radius() > 19], [1.0, -1.0])
    region = cheapest_region(cost, gain, SPACING, np.full(cost.shape, start), 400) > 0.5
    assert region[radius() < 10].all()
    assert not region[radius() > 17].any()
    assert np.allclose(np.argwhere(region).mean(axis=0) * SPACING, (20, 23, 21), atol=0.5)


@pytest.mark.parametrize(("gain", "survives"), [(0.2, False), (0.45, True)])
def test_a_ball_survives_if_its_volume_pays_for_its_surface(gain, survives):
    """For a radius of 10 and a cost of 1, that takes a gain of 3 / 10."""
    ball = radius() < 10
    region = cheapest_region(np.ones(ball.shape), np.where(ball, gain, -1), SPACING, ball, 400)
    assert (region[ball].mean() > 0.5) == survives
