"""From what was learned to a model, and to a result that labels on demand."""

import logging
import warnings

from fcmseg.errors import FcmsegWarning
from fcmseg.io.image import Image
from fcmseg.jobs.bands import listed
from fcmseg.jobs.result import Segmentation
from fcmseg.jobs.segmenting import learning
from fcmseg.jobs.segmenting.labeller import Labeller
from fcmseg.jobs.segmenting.learning import Learned
from fcmseg.jobs.segmenting.model import ImageModel, with_noise
from fcmseg.jobs.segmenting.pixels import MissingCount
from fcmseg.jobs.segmenting.preparing import Features
from fcmseg.jobs.segmenting.settings import Settings

log = logging.getLogger("fcmseg")


def make_model(
    source: Image,
    bands: tuple[int, ...] | None,
    features: Features,
    learned: Learned,
    settings: Settings,
    saved: ImageModel | None,
    adapted: bool,
) -> ImageModel:
    unchanged = saved if saved and not adapted else None
    return ImageModel(
        channels=source.channel_names,
        bands=bands,
        projection=features.projection,
        clusters=learned.clusters,
        mixed=settings.mixed,
        trained=saved.trained if saved else settings.train,
        classes=with_noise(list(learned.classes), learned.clusters),
        centers=learned.centers,
        smoothing=features.noise,
        neighbourhood=settings.neighbourhood or 0,
        bias=bool(settings.bias),
        keep_fill=features.pixels.keep_fill,
        quantiles=unchanged.quantiles if unchanged else learning.quantiles(features.values),
        reach=unchanged.reach if unchanged else learning.reach(learned.clusters, features),
    )


def make_result(
    image: Image,
    model: ImageModel,
    features: Features,
    learned: Learned,
    settings: Settings,
    missing: MissingCount,
    window: int,
) -> Segmentation:
    labeller = Labeller(model, features.rough, features.smooth, window)
    notes = _notes(features, learned)
    for note in notes:
        log.info("%s", note)
    for doubt in learned.doubts:
        warnings.warn(doubt, FcmsegWarning, stacklevel=3)
    used = {"n_clusters": len(model.centers), "m": model.clusters.m, "bands": image.channel_names}
    projected = features.projection is not None and features.projection.axes is not None
    return Segmentation(
        image=image,
        classes=model.classes,
        maps=labeller,
        windows=labeller.windows,
        job="segment",
        centers=model.centers,
        model=model,
        soft_sizes=model.mixed,
        shown=dict(enumerate(features.rough.channel_names[:3])) if projected else None,
        warnings=[*learned.warnings, *learned.doubts],
        notes=notes,
        details={
            "settings": settings.to_dict() | used,
            **learned.details,
            "no_data": missing,
            "fill": features.pixels.fill,
            "outlier_share": float(1 - features.typical.mean()),
            "bias_field": features.field and features.field.to_dict(),
            "devices": {"prepare": "cpu", "start": "cpu", "fit": learned.device, "label": "cpu"},
        },
    )


def _notes(features: Features, learned: Learned) -> list[str]:
    notes = [*learned.notes]
    if fill := features.pixels.fill:
        values = dict.fromkeys(f"{part:g}" for part in fill["value"] if part is not None)
        notes.append(
            f"A constant fill of {listed(list(values), 6)} covers {fill['share']:.1%}; it "
            "is background, with label 0 (--keep-fill makes it a class)."
        )
    if share := 1 - features.typical.mean():
        notes.append(
            f"{100 * share:.2g} % of the pixels have extreme values; they are labelled, but do "
            "not shape the classes (--keep-outliers lets them)."
        )
    if selection := learned.details.get("selection"):
        notes.append(
            f"Chose {selection['n_clusters']} classes at m = {selection['m']:g}: "
            f"{selection['reason']}."
        )
    return notes
