"""`fcmseg segment`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fcmseg.cli.options import (
    DEFAULTS,
    Common,
    Output,
    parse_clusters,
    parse_fuzziness,
    parse_number,
)
from fcmseg.cli.results import Saving, print_result
from fcmseg.errors import OptionError

_CLASSES, _PIXELS, _METHOD = (Parameter(group=name) for name in ("Classes", "Pixels", "Method"))


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class SegmentOptions:
    """How an image is segmented.

    Parameters
    ----------
    clusters
        The number of classes, or auto to search for it.
    train
        A label image (0 for unknown) or GeoJSON polygons, whose classes the result then has.
    class_field
        The polygons' field that holds the class, if it is not called class.
    class_names
        A JSON file of names by code, such as {"1": "water"}.
    model
        A saved model, to label this image with the same classes.
    adapt
        Move the model's centres to this image. --no-adapt applies it even to data that is far
        from what it was fitted on.
    centers
        Centres to start from, which keep their order: 30,80,120 or, for two bands, 30:5,80:40.
    noise
        Add a last class for pixels that are like no other, such as cloud.
    mixed
        Treat pixels as mixtures of pure materials; the maps are then their fractions.
    bands
        The bands to use, by name or by number from 1, such as 2-4,B8.
    mask_values
        The values of the mask to keep, such as 4,5,6.
    mask_exclude
        The values of the mask to leave out, such as 3,8,9.
    mask_bits
        The bits of the mask, from 0, that leave a pixel out, such as 1,3,4.
    keep_fill
        Let a constant that pads the image be a class, rather than background.
    keep_outliers
        Let a few extreme pixels form a class.
    resample
        Interpolate other images, the mask and labels onto the first image's grid.
    volume
        Which series, echo or time point to read, from 1.
    channel_axis
        The axis of a .npy array that holds its channels.
    m
        Fuzziness: near 1 the maps are almost binary. Or search, to try several.
    plain
        The textbook algorithm on every valid pixel in the mask, and nothing more.
    distance
        By default gath-geva for multispectral scenes and with --train, else euclidean.
    scaling
        By default noise for hyperspectral images, else standard.
    components
        Keep this many principal components. By default, only of hyperspectral images.
    smoothing
        Remove as much noise as there is. By default for volumes and single bands.
    neighbourhood
        Pixels each way that have a say in a pixel's class; 0 for none. 2 for scenes.
    bias
        Remove a bias field if there is one. By default for volumes.
    sample
        About how many pixels to fit on, or all.
    window
        The side of the tiles in which a scene is labelled. It changes no result.
    device
        Where the passes of the fit run.
    """

    clusters: Annotated[str | None, _CLASSES, Parameter(alias="-c")] = None
    train: Annotated[Path | None, _CLASSES] = None
    class_field: Annotated[str | None, _CLASSES] = None
    class_names: Annotated[Path | None, _CLASSES] = None
    model: Annotated[Path | None, _CLASSES] = None
    adapt: Annotated[bool | None, _CLASSES, Parameter(negative="--no-adapt")] = None
    centers: Annotated[str | None, _CLASSES, Parameter(allow_leading_hyphen=True)] = None
    noise: Annotated[bool, _CLASSES] = False
    mixed: Annotated[bool, _CLASSES] = False

    bands: Annotated[str | None, _PIXELS] = None
    mask_values: Annotated[str | None, _PIXELS] = None
    mask_exclude: Annotated[str | None, _PIXELS] = None
    mask_bits: Annotated[str | None, _PIXELS] = None
    keep_fill: Annotated[bool, _PIXELS] = False
    keep_outliers: Annotated[bool, _PIXELS] = False
    resample: Annotated[bool, _PIXELS] = False
    volume: Annotated[int | None, _PIXELS] = None
    channel_axis: Annotated[int | None, _PIXELS] = None

    m: Annotated[str | None, _METHOD, Parameter(name="-m", alias="--fuzziness")] = None
    plain: Annotated[bool, _METHOD] = False
    distance: Annotated[
        Literal["euclidean", "gustafson-kessel", "gath-geva", "spectral-angle"] | None, _METHOD
    ] = None
    scaling: Annotated[Literal["standard", "noise", "none"] | None, _METHOD] = None
    components: Annotated[int | None, _METHOD] = None
    smoothing: Annotated[bool | None, _METHOD, Parameter(negative="--no-smoothing")] = None
    neighbourhood: Annotated[int | None, _METHOD] = None
    bias: Annotated[bool | None, _METHOD, Parameter(negative="--no-bias")] = None
    sample: Annotated[str | None, _METHOD] = None
    window: Annotated[int, _METHOD] = 512
    device: Annotated[Literal["cpu", "cuda"], _METHOD] = "cpu"

    def keywords(self) -> dict[str, Any]:
        """The same, for `segment`."""
        if (self.clusters, self.train, self.model, self.centers) == (None,) * 4:
            raise OptionError("say what the classes are, with -c N, -c auto, --train or --model.")
        keywords = asdict(self)
        keywords["n_clusters"] = parse_clusters(keywords.pop("clusters"))
        keywords["m"] = parse_fuzziness(self.m)
        keywords["sample"] = parse_number(self.sample, int, "--sample", "all")
        keywords["init"] = _centers(keywords.pop("centers"))
        for key in ("mask_values", "mask_exclude", "mask_bits"):
            if keywords[key] is not None:
                option = f"--{key.replace('_', '-')}"
                keywords[key] = [parse_number(v, int, option) for v in keywords[key].split(",")]
        return keywords


def _centers(text: str | None) -> list[list[float]] | None:
    if text is None:
        return None
    centers = (one.split(":") for one in text.split(","))
    return [[parse_number(value, float, "--centers") for value in one] for one in centers]


_USUAL_OPTIONS, _USUAL_SAVING = SegmentOptions(), Saving()


def segment(
    images: list[Path],
    /,
    *,
    output: Output,
    mask: Path | None = None,
    reference: Path | None = None,
    options: SegmentOptions = _USUAL_OPTIONS,
    saving: Saving = _USUAL_SAVING,
    common: Common = DEFAULTS,
) -> None:
    """Segment any volume, picture or satellite scene into classes.

    Parameters
    ----------
    images
        A file or a DICOM folder. Several are the channels or bands of one image.
    mask
        The pixels to segment: an image, a cloud or quality layer, or GeoJSON polygons.
    reference
        Labels or polygons to score against. Unnamed classes are first matched to its classes.
    """
    keywords = options.keywords()

    from fcmseg.io.load import as_image
    from fcmseg.jobs.saving import check_destination
    from fcmseg.jobs.segment import segment as run

    with common.applied():
        opening = {key: keywords.pop(key) for key in ("volume", "channel_axis")}
        image = as_image(images, resample=options.resample, **opening)
        check_destination(output, image, format=saving.format, overwrite=common.overwrite)
        result = run(image, mask=mask, reference=reference, random_state=common.seed, **keywords)
        print_result(result, result.save(output, overwrite=common.overwrite, **saving.keywords()))
