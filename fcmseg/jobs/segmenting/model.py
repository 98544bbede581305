"""Everything that labels an image, and its file."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fcmseg import __version__
from fcmseg.core.labelling import label
from fcmseg.core.mixing import fractions
from fcmseg.core.model import DISTANCES, WITH_COVARIANCES, Model
from fcmseg.core.projection import Projection
from fcmseg.errors import FcmsegError, InputError, MissingFileError
from fcmseg.jobs.maps import NOISE_KEY, Class
from fcmseg.jobs.segmenting.settings import MOST_NEIGHBOURHOOD

FORMAT_VERSION = 1
_KIND = "fcmseg model"


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageModel:
    """What `segment` learned from an image. `<stem>_model.json` holds the same.

    Attributes
    ----------
    channels, bands
        The names of all the image's channels, and the indices of those used (None for all).
    projection
        From those to features; None where they are clustered as they are.
    clusters
        Centres, covariances and m, in features. If `mixed`, the centres are pure materials.
    centers
        The same centres in the image's own units.
    smoothing
        The noise of each feature that smoothing removes, or None.
    quantiles, reach
        What the data looked like: each channel's 5th, 50th and 95th percentile, and how far
        from each centre, in features, its pixels may lie.
    """

    channels: tuple[str, ...]
    bands: tuple[int, ...] | None
    projection: Projection | None
    clusters: Model
    mixed: bool
    trained: bool
    classes: tuple[Class, ...]
    centers: np.ndarray
    smoothing: np.ndarray | None
    neighbourhood: int
    bias: bool
    keep_fill: bool
    quantiles: np.ndarray
    reach: np.ndarray

    @property
    def names(self) -> dict[int, str]:
        return {one.code: one.name for one in self.classes}

    def to_dict(self) -> dict[str, Any]:
        parts = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}
        return {
            "format_version": FORMAT_VERSION,
            "kind": _KIND,
            "fcmseg": __version__,
            **parts,
            "projection": self.projection and self.projection.to_dict(),
            "clusters": self.clusters.to_dict(),
            "classes": [asdict(one) for one in self.classes],
        }


def memberships(
    clusters: Model, mixed: bool, samples: np.ndarray, where: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `core.labelling.label`, with fractions for a model of mixtures."""
    if not mixed:
        return label(clusters, samples, where)
    shares = fractions(clusters.centers, samples, where)
    return shares, np.where(where, shares.argmax(axis=0), -1)


def with_noise(classes: list[Class], clusters: Model) -> tuple[Class, ...]:
    if clusters.noise_distance is None:
        return tuple(classes)
    return (*classes, Class(max(one.code for one in classes) + 1, NOISE_KEY, "noise"))


def open_model(source: Any) -> ImageModel:
    """From a model file, its contents, a result's `model`, or the result itself."""
    source = getattr(source, "model", source)
    if isinstance(source, ImageModel):
        return source
    name = str(source) if isinstance(source, str | os.PathLike) else "the model"
    try:
        stored = source if isinstance(source, Mapping) else json.loads(_file(source).read_bytes())
        if stored["kind"] != _KIND:
            raise KeyError("kind")
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{name} has format version {stored['format_version']}, and this fcmseg reads up "
                f"to {FORMAT_VERSION}; upgrade fcmseg."
            )
        return _checked(_from_dict(stored))
    except FcmsegError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{name} is not a model, or is damaged; give a <stem>_model.json that "
            "`fcmseg segment` wrote."
        ) from error


def _file(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if not path.is_file():
        raise MissingFileError(f"{source} does not exist; check the path.")
    return path


def _from_dict(stored: Mapping[str, Any]) -> ImageModel:
    def numbers(key: str) -> Any:
        return None if stored[key] is None else np.array(stored[key], np.float64)

    return ImageModel(
        channels=tuple(map(str, stored["channels"])),
        bands=stored["bands"] and tuple(map(int, stored["bands"])),
        projection=stored["projection"] and Projection.from_dict(stored["projection"]),
        clusters=Model.from_dict(stored["clusters"]),
        classes=tuple(
            Class(int(c["code"]), str(c["key"]), str(c["name"])) for c in stored["classes"]
        ),
        neighbourhood=int(stored["neighbourhood"]),
        mixed=bool(stored["mixed"]),
        trained=bool(stored["trained"]),
        bias=bool(stored["bias"]),
        keep_fill=bool(stored["keep_fill"]),
        **{key: numbers(key) for key in ("centers", "smoothing", "quantiles", "reach")},
    )


def _checked(model: ImageModel) -> ImageModel:
    """Kernels trust their shapes, so a file that was edited must not reach them with wrong ones."""
    clusters, projection, codes = model.clusters, model.projection, [c.code for c in model.classes]
    (k, q), d = clusters.centers.shape, len(model.bands or model.channels)
    shapes: list[tuple[np.ndarray | None, tuple[int, ...]]] = [
        (clusters.centers, (k, q)),
        (clusters.covariances, (k, q, q)),
        (clusters.priors, (k,)),
        (model.centers, (k, d)),
        (model.quantiles, (3, d)),
        (model.reach, (k,)),
        (model.smoothing, (q,)),
    ]
    if projection:
        shapes += [(projection.origin, (d,)), (projection.gain, (d,)), (projection.axes, (q, d))]
    sound = (
        all(a is None or (a.shape == shape and np.isfinite(a).all()) for a, shape in shapes)
        and all(part is not None for part in (model.centers, model.quantiles, model.reach))
        and q == (projection.n_features if projection else d)
        and (not projection or projection.low.shape == projection.high.shape == (d,))
        and clusters.distance in DISTANCES
        and (clusters.covariances is not None) == (clusters.distance in WITH_COVARIANCES)
        and (clusters.priors is not None) == (clusters.distance == "gath-geva")
        and (clusters.priors is None or (clusters.priors > 0).all())
        and 1 <= clusters.m < np.inf
        and np.isfinite(clusters.noise_distance or 0)
        and len(set(codes)) == len(codes) == clusters.n_classes
        and 0 < min(codes) <= max(codes) < 2**16
        and all(one.key in (str(one.code), NOISE_KEY) for one in model.classes)
        and all(0 <= band < len(model.channels) for band in model.bands or ())
        and 0 <= model.neighbourhood <= MOST_NEIGHBOURHOOD
    )
    if not sound:
        raise ValueError("its parts do not agree")
    if clusters.covariances is not None:
        np.linalg.cholesky(clusters.covariances)
    return model
