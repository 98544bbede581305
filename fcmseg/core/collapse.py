"""Collapse: with many features or a large m, centres merge and memberships go flat."""

import math

import numpy as np

from fcmseg.core.kernels import Doubles
from fcmseg.core.labelling import dissimilarities
from fcmseg.core.model import Model

# Two centres have merged when their squared distance is under this share of a typical sample's to
# its nearest centre. Halving one round cluster in 200 features still gives five times as much.
_MERGED = 2.5e-3
_SAME_SHAPE = 0.1  # covariances that differ by less than this share
_MOST_ROWS = 2048  # enough for a median
# Each lowering keeps this share of m - 1. Some centres merge well before all of them would.
_KEPT = 0.7
_LEAST_MARGIN = 0.002  # an m nearer to 1 than this is k-means in all but name


def has_collapsed(model: Model, rows: Doubles) -> bool:
    n_clusters = len(model.centers)
    if n_clusters == 1 or model.m == 1:
        return False
    rows = rows[:: -(-len(rows) // _MOST_ROWS)]
    points = np.concatenate([model.centers, rows])
    distances = dissimilarities(model.with_squared_distances(), points)
    between, to_rows = distances[:, :n_clusters], distances[:, n_clusters:]
    np.fill_diagonal(between, np.inf)
    typical = np.sort(to_rows.min(axis=0))[len(rows) // 2]
    pairs = np.argwhere(between <= _MERGED * typical)
    if model.covariances is None:
        return len(pairs) > 0
    # Ellipsoids may share a centre and still differ, as the arms of a cross or a core and its halo.
    shapes = model.covariances
    return any(
        np.linalg.norm(shapes[a] - shapes[b]) <= _SAME_SHAPE * np.linalg.norm(shapes[a])
        for a, b in pairs
    )


def lowered(m: float, rows: Doubles) -> float:
    """The next m to try after `m` has collapsed. Repeated, it ends at 1, where nothing does."""
    margin = _KEPT * (min(m, collapse_limit(rows)) - 1)
    return round(1 + float(f"{margin:.2g}"), 10) if margin > _LEAST_MARGIN else 1.0


def collapse_limit(rows: Doubles) -> float:
    """The m above which all centres on the grand mean is a stable solution (Yu et al. 2004).

    It is 1 / (1 - 2L), with L the top eigenvalue of the mean of z z^T over the centred rows z
    scaled to length 1. There is none when L >= 1/2.
    """
    centred = rows - rows.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=1)
    directions = centred[lengths > 0] / lengths[lengths > 0, None]
    narrow = directions if len(directions) >= directions.shape[1] else directions.T
    top = np.linalg.eigvalsh(narrow.T @ narrow)[-1] / len(directions)
    return 1 / (1 - 2 * top) if top < 0.5 else math.inf
