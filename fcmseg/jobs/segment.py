"""Segmenting any image: a volume, a picture or a whole satellite scene."""

from collections.abc import Iterable, Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from fcmseg.core.backends import Device
from fcmseg.core.model import Distance
from fcmseg.core.projection import Scaling
from fcmseg.errors import OptionError
from fcmseg.io.image import Image
from fcmseg.io.load import Source, as_image
from fcmseg.io.polygons import is_vector, rasterised
from fcmseg.jobs.bands import Bands, band_indices, empty_bands, listed
from fcmseg.jobs.result import Segmentation
from fcmseg.jobs.segmenting import pixels, reuse, training
from fcmseg.jobs.segmenting.model import ImageModel, open_model
from fcmseg.jobs.segmenting.outcome import make_model, make_result
from fcmseg.jobs.segmenting.pixels import TILE, MissingCount
from fcmseg.jobs.segmenting.routes import learn
from fcmseg.jobs.segmenting.settings import MOST_MULTISPECTRAL, USUAL_CLASSES, Settings, check_whole
from fcmseg.jobs.segmenting.training import Names


def segment(
    image: Source,
    n_clusters: int | Literal["auto"] | None = None,
    *,
    m: float | Literal["search"] | None = None,
    mask: Source = None,
    plain: bool = False,
    reference: Source = None,
    train: Source = None,
    class_field: str | None = None,
    class_names: Names | None = None,
    model: Any = None,
    adapt: bool | None = None,
    init: Any = None,
    bands: Bands | None = None,
    mask_values: Iterable[int] | None = None,
    mask_exclude: Iterable[int] | None = None,
    mask_bits: Iterable[int] | None = None,
    distance: Distance | None = None,
    noise: bool = False,
    mixed: bool = False,
    scaling: Scaling | None = None,
    components: int | None = None,
    smoothing: bool | None = None,
    neighbourhood: int | None = None,
    bias: bool | None = None,
    keep_fill: bool = False,
    keep_outliers: bool = False,
    sample: int | Literal["all"] | None = None,
    window: int = TILE,
    channel_axis: int | None = None,
    volume: int | Sequence[int] | None = None,
    resample: bool = False,
    random_state: int = 0,
    device: Device = "cpu",
) -> Segmentation:
    """Find classes in an image with fuzzy c-means, and give each pixel its memberships.

    The model is fitted now, on a well-spread sample. Maps are computed when they are asked for,
    and `save` streams them, so a scene need never be in memory. Settings left at None follow the
    image; `result.record()["settings"]` shows what was chosen.

    Parameters
    ----------
    image
        A path, an Image, a nibabel image or an array; or a list of them, as channels.
    n_clusters
        The number of classes, or "auto" to search for it. 3 if nothing else gives classes.
    m
        Near 1 the maps are almost binary; larger values flatten them. "search" tries several.
    mask
        The pixels to segment: an image, or GeoJSON polygons.
    plain
        The textbook algorithm on every valid pixel in the mask, and nothing more.
    reference
        Labels or polygons to score against. Unnamed classes are first matched to its classes.
    train
        Labelled pixels (0 for unknown) or GeoJSON polygons, whose classes the result then has.
    class_field, class_names
        The polygons' field that holds the class; and names by code, or a JSON file of them.
    model
        A `<stem>_model.json` or an earlier result, to label this image with the same classes.
    adapt
        True moves the model's centres to this image. False applies it even to data that is far
        from what it was fitted on, which is otherwise refused.
    init
        Centres to start from, (classes, channels) in the image's units. They keep their order.
    bands
        The channels to use: names, or numbers from 1, as a list or as text like "2-4,B8".
    mask_values, mask_exclude, mask_bits
        For a cloud or quality layer as the mask: the values to keep, the values to leave out,
        and the bits (from 0) that leave a pixel out.
    distance
        "gath-geva" gives each class its own shape and size, "gustafson-kessel" its own shape, and
        "spectral-angle" ignores brightness. By default the first for multispectral scenes and
        for `train`, and otherwise "euclidean".
    noise
        Add a last class for pixels that are like no other, such as cloud.
    mixed
        Treat pixels as mixtures of pure materials; the maps are then their fractions.
    scaling, components
        "standard" makes the channels count alike, "noise" weighs them by signal over noise, and
        "none" keeps their units. `components` keeps that many principal components.
    smoothing
        Remove as much noise as there is, keeping edges. By default for volumes and single bands.
    neighbourhood
        How many pixels each way have a say in a pixel's class; 0 for none. 2 for scenes.
    bias
        Remove a smooth multiplicative field if there is one. By default for volumes.
    keep_fill, keep_outliers
        Let a constant that pads the image, or a few extreme pixels, form a class.
    sample
        About how many pixels to fit on, or "all".
    window
        The side of the tiles in which a scene is labelled. It changes no result.
    channel_axis, volume, resample
        The axis of an array that holds channels; which series or time point to read, from 1;
        and whether to interpolate channels and masks that lie on another grid.
    device
        "cuda" runs the passes of the fit on a GPU.
    """
    if not (init is None or isinstance(init, Sized)):
        raise OptionError(f"init must be a list of centres, not {init!r}.")
    if n_clusters is None and train is None and model is None:
        n_clusters = USUAL_CLASSES if init is None else len(init)
    settings = Settings(
        n_clusters=n_clusters,
        m=m,
        init=init,
        plain=plain,
        train=train is not None,
        model=model is not None,
        distance=distance,
        noise=noise,
        mixed=mixed,
        scaling=scaling,
        components=components,
        smoothing=smoothing,
        neighbourhood=neighbourhood,
        bias=bias,
        keep_fill=keep_fill or plain,
        keep_outliers=keep_outliers or plain,
        sample=sample,
        random_state=random_state,
        device=device,
    )
    settings.check()
    check_whole("window", window, 16)
    if adapt is not None and model is None:
        raise OptionError("adapt needs a model to adapt; give one, or leave adapt out.")
    if device == "cuda":
        from fcmseg.core.cuda import require_cuda

        require_cuda()

    source = as_image(image, channel_axis=channel_axis, volume=volume, resample=resample)
    source = source.in_colour()
    pixels.check_axes(source)
    saved = None if model is None else open_model(model)
    chosen, doubts = _choose_bands(source, bands, saved)
    image = source if chosen is None else source.with_channels(chosen)
    names = training.open_names(class_names)
    area = pixels.open_mask(mask, image, mask_values, mask_exclude, mask_bits, resample=resample)
    labels = None
    if is_vector(train):
        labels = rasterised(train, image, classes=True, field=class_field, known=names)
    elif train is not None:
        labels = pixels.open_layer(train, image, "the training labels", resample)
    known = saved.names if saved and saved.trained else labels.label_names if labels else {}
    truth = _open_reference(reference, image, resample, class_field, {**known, **names})

    missing = MissingCount(image)
    features, learned, settings = learn(
        pixels.narrowed(image, missing.note), area, labels, names, saved, adapt, settings
    )
    classes = [one.renamed(names.get(one.code)) for one in learned.classes]
    learned = replace(learned, classes=classes, doubts=[*doubts, *learned.doubts])
    fitted = make_model(source, chosen, features, learned, settings, saved, bool(adapt))
    result = make_result(image, fitted, features, learned, settings, missing, window)
    layers = [layer for layer in (area and area.layer, labels, truth) if layer]
    files = [Path(file) for file in (model, class_names) if isinstance(file, str | Path)]
    result.inputs = [*files, *(path for layer in layers for path in layer.paths)]
    if truth:
        from fcmseg.jobs.scoring.labels import score

        named = result.names if fitted.trained else None
        result.scores = score(result.labels, truth, match=not fitted.trained, names=named)
    return result


def _choose_bands(
    image: Image, bands: Bands | None, saved: ImageModel | None
) -> tuple[tuple[int, ...] | None, list[str]]:
    """The bands to use, or None for all; and a warning if some had to be left out."""
    chosen = None if bands is None else band_indices(image, bands)
    if saved:
        return reuse.bands_for(saved, image, chosen), []
    if chosen or image.n_channels <= MOST_MULTISPECTRAL or not (empty := empty_bands(image)):
        return chosen, []
    names = listed([image.channel_names[band] for band in empty])
    kept = tuple(band for band in range(image.n_channels) if band not in empty)
    return kept, [f"Bands without any data were left out: {names}."]


def _open_reference(
    source: Source, image: Image, resample: bool, field: str | None, names: dict[int, str]
) -> Image | None:
    if source is None:
        return None
    if is_vector(source):
        return rasterised(source, image, classes=True, field=field, known=names)
    from fcmseg.jobs.scoring.inputs import open_reference

    return open_reference(source, image, resample=resample)
