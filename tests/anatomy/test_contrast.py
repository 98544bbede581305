import numpy as np

from fcmseg.anatomy.contrast import order_by_depth


def test_white_matter_is_not_named_between_grey_matter_and_bright_csf():
    depths = np.linspace(0, 1, 300)
    layers = np.repeat(np.eye(3), [40, 120, 140], axis=1)  # the last cluster is the deepest
    assert order_by_depth(np.array([[200], [90], [65]]), np.ones(1), layers, depths) == [
        0,
        1,
        2,
    ]
    assert order_by_depth(np.array([[200], [65], [90]]), np.ones(1), layers, depths) is None
