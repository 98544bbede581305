"""Finding classes without guidance, and describing any classes in the image's own terms."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fcmseg.core import mixing
from fcmseg.core.fitting import fit
from fcmseg.core.frame import Frame
from fcmseg.core.labelling import dissimilarities, label
from fcmseg.core.model import Model
from fcmseg.core.projection import percentiles
from fcmseg.core.solver import TOL, Fit, solve
from fcmseg.core.sums import StreamSource
from fcmseg.errors import InputError, OptionError
from fcmseg.io.image import Image
from fcmseg.jobs.maps import Class
from fcmseg.jobs.segmenting.labeller import turned
from fcmseg.jobs.segmenting.model import memberships
from fcmseg.jobs.segmenting.pixels import cells_of
from fcmseg.jobs.segmenting.preparing import Features
from fcmseg.jobs.segmenting.settings import Settings
from fcmseg.spatial.windows import Window, stream_map

# Of the data's spread. A sample places a centre to about 1e-2, so finer would only cost passes.
_SAMPLE_TOL = 1e-4
_MOST_PASSES = 1000
_MOST_GATHERED = 2**25  # values of a raster that are held to fit on every pixel; more are streamed
_DESCRIBED = 2**15  # pixels that a model's description of its data is taken from
_REMOTE = 0.002  # share of the pixels, those that fit worst, which are tried as a class
_REMOTE_COST = 0.2  # if they bear this share of all the misfit
_CLEARLY_BETTER = 0.5  # of the objective; a smaller gain would trade a true class for a few specks
_STARVED = 3e-4  # share of the pixels; a class with fewer holds only strays of the others
_REACH = 99  # percentile of a class's distances that its reach covers


@dataclass(frozen=True, eq=False)
class Learned:
    """Classes, their clusters in features, their centres in the image's units, and the record."""

    clusters: Model
    classes: Sequence[Class]
    centers: np.ndarray
    details: dict[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()  # that the fit has issued
    device: str = "cpu"
    doubts: Sequence[str] = ()  # that are still to be issued
    notes: Sequence[str] = ()


def cluster(features: Features, settings: Settings, every: np.ndarray | None = None) -> Learned:
    """Fit on the sample, or on every pixel. `every` has them all, if they were gathered already."""
    rows, details, doubts = features.rows if every is None else every, {}, []
    options: dict[str, Any] = {
        "usual_m": settings.usual_m,
        "distance": settings.distance,
        "noise": settings.noise,
        "random_state": settings.random_state,
        "device": settings.device,
    }
    n_clusters: Any = settings.n_clusters
    m: Any = settings.m
    init: Any = "k-means++" if settings.init is None else _given(settings.init, features)
    if n_clusters == "auto" or m == "search":
        from fcmseg.core.selection import search

        selection = search(rows, n_clusters, m, **options)
        n_clusters, m, init = selection.n_clusters, selection.m, selection.model
        details, doubts = {"selection": selection.to_dict()}, list(selection.warnings)

    streamed = settings.sample == "all" and every is None
    if streamed and fits_in_memory(features.smooth, settings):
        rows, streamed = gather(features.smooth), False
    tol = TOL if settings.plain else _SAMPLE_TOL
    fit_from = partial(fit, rows, n_clusters, tol=tol, max_iter=_MOST_PASSES, **options)
    found = fit_from(m=m, init=init)
    may_move = isinstance(init, str) and not (settings.plain or settings.noise)
    if may_move and (start := _with_remote_centre(found.model, features.rows)):
        other = fit_from(init=start)
        found = other if other.objective < _CLEARLY_BETTER * found.objective else found
    if streamed:
        found = _on_every_pixel(features.smooth, found, Frame.of(found.model), tol)
    details["convergence"] = convergence(found) | {"pixels": "all" if streamed else len(rows)}

    clusters = _with_corners(found.model, features) if settings.mixed else found.model
    centers = own_centers(clusters, features, mixed=settings.mixed)
    if settings.init is None:
        order = np.argsort(centers.mean(axis=1), kind="stable")
        clusters, centers = clusters.reordered(order), centers[order]
    classes = [Class.numbered(code + 1) for code in range(len(centers))]
    return Learned(clusters, classes, centers, details, [*doubts, *found.warnings], found.device)


def _with_remote_centre(clusters: Model, rows: np.ndarray) -> Model | None:
    """A start for a small class far from the rest, such as bone in a CT, if there may be one.

    Seeding passes over such pixels, since it cannot know that the outliers are gone already.
    """
    rows = _some(rows)
    count = int(_REMOTE * len(rows))
    if clusters.distance != "euclidean" or len(clusters.centers) < 2 or not count:
        return None
    costs = dissimilarities(clusters, rows).min(axis=0)
    remote = np.argpartition(costs, -count)[-count:]
    if costs[remote].sum() <= _REMOTE_COST * costs.sum():
        return None
    between = dissimilarities(clusters, clusters.centers)
    np.fill_diagonal(between, np.inf)
    centers = clusters.centers.copy()
    centers[between.min(axis=1).argmin()] = np.median(rows[remote], axis=0)
    return replace(clusters, centers=centers)


def has_starved_class(clusters: Model, features: Features) -> bool:
    """Classes with a size of their own shrink to nothing where there are too many of them."""
    if clusters.priors is None:
        return False
    best, count = label(clusters, _some(features.rows))[1], len(clusters.centers)
    return bool(np.bincount(best, minlength=count)[:count].min() < _STARVED * len(best))


def refit(clusters: Model, features: Features, settings: Settings, *, mixed: bool) -> Fit:
    """The same classes, in the same order, moved to where they lie in these features."""
    if mixed:
        return Fit(_with_corners(clusters, features), math.nan, (), converged=True)
    options: dict[str, Any] = {"random_state": settings.random_state, "device": settings.device}
    count = len(clusters.centers)
    return fit(
        features.rows, count, init=clusters, tol=_SAMPLE_TOL, max_iter=_MOST_PASSES, **options
    )


def convergence(found: Fit) -> dict[str, Any]:
    return {"converged": found.converged, "passes": found.n_iter, "objective": found.objective}


def fits_in_memory(image: Image, settings: Settings) -> bool:
    """Volumes and arrays are in memory already, and a GPU needs all its samples at once."""
    small = math.prod(image.shape) * image.n_channels <= _MOST_GATHERED
    return small or image.grid.kind != "raster" or settings.device != "cpu"


def gather(image: Image) -> np.ndarray:
    """Every valid pixel, (pixels, channels)."""
    parts = [_rows_in(image, cell).T for cell in cells_of(image)]
    return (parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)).T


def _rows_in(image: Image, cell: Window) -> np.ndarray:
    values, valid = image.read(cell)
    if abs(valid.strides[0]) < abs(valid.strides[-1]):  # to run along memory
        values, valid = turned(values), valid.T
    return values[0][valid][:, None] if len(values) == 1 else values[:, valid].T


def _on_every_pixel(image: Image, start: Fit, frame: Frame, tol: float) -> Fit:
    def chunks() -> Iterator[tuple[np.ndarray, None]]:
        return ((rows, None) for rows in stream_map(lambda c: _rows_in(image, c), cells_of(image)))

    found = solve(StreamSource(chunks, frame), start.model, tol=tol)
    return replace(found, warnings=start.warnings)


def _given(init: Any, features: Features) -> np.ndarray:
    n_channels = features.pixels.image.n_channels
    if any(np.size(center) != n_channels for center in init):
        raise OptionError(f"each given centre needs one value for each of {n_channels} channels.")
    centers = np.array(init, np.float64).reshape(-1, n_channels)
    return features.projection.apply(centers.T).T if features.projection else centers


def _with_corners(clusters: Model, features: Features) -> Model:
    check_mixable(len(clusters.centers), features)
    return replace(clusters, centers=mixing.corners(features.rows, clusters.centers))


def check_mixable(n_classes: int, features: Features) -> None:
    n_features = features.smooth.n_channels
    if not 2 <= n_classes <= n_features + 1:
        raise InputError(
            f"{n_features} bands or components can be unmixed into 2 to {n_features + 1} classes, "
            f"not {n_classes}; change the number of classes, or leave mixed out."
        )


def own_centers(clusters: Model, features: Features, *, mixed: bool) -> np.ndarray:
    """The centres as spectra. Where features cannot be turned back, they come from the pixels."""
    projection = features.projection
    if clusters.distance != "spectral-angle" and (projection is None or projection.is_invertible):
        return clusters.centers if projection is None else projection.restore(clusters.centers)
    rows, values = _some(features.rows), _some(features.values).astype(np.float64)
    shares = memberships(clusters, mixed, rows, np.ones(len(rows), bool))[0].astype(np.float64)
    if mixed:  # the pure spectra, by the regression of the channels on the features
        design = np.column_stack([rows, np.ones(len(rows))])
        return np.insert(clusters.centers, rows.shape[1], 1, 1) @ np.linalg.lstsq(design, values)[0]
    pulls = shares[: len(clusters.centers)] ** clusters.m + np.finfo(np.float64).tiny
    return pulls @ values / pulls.sum(axis=1, keepdims=True)


def quantiles(values: np.ndarray) -> np.ndarray:
    return percentiles(_some(values).T, (5, 50, 95))


def nearest_centers(clusters: Model, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For some of the rows, the nearest centre and how far it is, whatever the classes' shapes."""
    distances = np.sqrt(dissimilarities(_round(clusters), _some(rows).astype(np.float64)))
    return distances.argmin(axis=0), distances.min(axis=0)


def reach(clusters: Model, features: Features) -> np.ndarray:
    """As far as nearly all of a class's pixels lie, and at least halfway to the next class."""
    owner, distance = nearest_centers(clusters, features.rows)
    between = np.sqrt(dissimilarities(_round(clusters), clusters.centers))
    halfway = np.sort(between, axis=1)[:, min(1, len(between) - 1)] / 2
    spread = [
        np.percentile(np.append(distance[owner == k], 0), _REACH) for k in range(len(between))
    ]
    return np.maximum(spread, halfway)


def _round(clusters: Model) -> Model:
    angular = clusters.distance == "spectral-angle"
    return Model(clusters.centers, clusters.m, clusters.distance if angular else "euclidean")


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // _DESCRIBED + 1]
