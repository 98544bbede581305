"""Pairing unnamed clusters with the classes of a reference."""

from collections.abc import Iterable
from itertools import count

import numpy as np

from fcmseg.metrics.overlap import Confusion


def best_matching(confusion: Confusion) -> dict[int, int]:
    """{cluster: class}, one to one, so that as many voxels as possible agree.

    Background is never paired, nor is a cluster with a class that it does not touch.
    """
    from scipy.sparse import csr_matrix, hstack, identity
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    labelled = (confusion.predicted != 0) & (confusion.reference != 0)
    if not labelled.any():
        return {}
    clusters, rows = np.unique(confusion.predicted[labelled], return_inverse=True)
    classes, columns = np.unique(confusion.reference[labelled], return_inverse=True)
    # The solver pairs every row and takes no weight of 0, so each cluster gets a column of its
    # own that means "unpaired", and every weight is raised by 1.
    gains = csr_matrix((confusion.counts[labelled] + 1.0, (rows, columns)))
    choices = hstack([gains, identity(clusters.size)], format="csr")
    pairs = zip(*min_weight_full_bipartite_matching(choices, maximize=True), strict=True)
    return {int(clusters[i]): int(classes[j]) for i, j in pairs if j < classes.size}


def spare_codes(clusters: Iterable[int], classes: Iterable[int]) -> dict[int, int]:
    """Codes for unpaired clusters, above every class so that none can be taken for one."""
    return dict(zip(sorted(clusters), count(max([0, *classes]) + 1), strict=False))
