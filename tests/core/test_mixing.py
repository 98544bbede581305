import numpy as np
from scipy.optimize import nnls

from fcmseg.core.mixing import fractions


def test_fractions_are_the_constrained_least_squares_solution():
    rng = np.random.default_rng(0)
    centers, samples = rng.normal(size=(4, 6)), rng.normal(size=(50, 6))
    heavy = 1e5  # a row of this weight holds the sum at 1
    system = np.vstack([centers.T, np.full(4, heavy)])
    expected = np.array([nnls(system, [*sample, heavy])[0] for sample in samples])
    where = np.arange(50) != 7
    assert np.allclose(fractions(centers, samples, where).T, expected * where[:, None], atol=1e-4)
