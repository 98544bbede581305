"""The four roads to classes: plain, a saved model, training labels, and clustering."""

from dataclasses import replace

from fcmseg.errors import InputError
from fcmseg.io.image import Image
from fcmseg.jobs.segmenting import learning, pixels, preparing, reuse, training
from fcmseg.jobs.segmenting.learning import Learned
from fcmseg.jobs.segmenting.model import ImageModel
from fcmseg.jobs.segmenting.pixels import Mask
from fcmseg.jobs.segmenting.preparing import Features, Pixels
from fcmseg.jobs.segmenting.sampling import Sample
from fcmseg.jobs.segmenting.settings import Settings

_SPLIT = (
    "The image has fewer distinct covers than classes, so some are split, by Euclidean distance "
    "(-c auto counts them)."
)


def learn(
    image: Image,
    mask: Mask | None,
    labels: Image | None,
    names: dict[int, str],
    saved: ImageModel | None,
    adapt: bool | None,
    settings: Settings,
) -> tuple[Features, Learned, Settings]:
    """Take the road that the settings choose. They come back with every choice made."""
    if settings.plain:
        return _learn_plainly(
            image, mask, settings.for_image(image, structured=False, signed=False)
        )
    keep_fill = settings.keep_fill or bool(saved and saved.keep_fill)
    chosen = preparing.choose_pixels(image, mask, settings, keep_fill=keep_fill)
    if saved:
        settings = reuse.settings_of(saved, settings)
        return *reuse.reuse(saved, chosen, settings, adapt), settings
    if not labels:
        return _learn_unguided(chosen, settings)
    if chosen.fill and training.labels_the_fill(labels, preparing.masked(image, mask), chosen):
        chosen = preparing.choose_pixels(image, mask, settings, keep_fill=True)
    features, settings = preparing.learn_features(chosen, settings)
    return features, training.train(labels, names, features, settings), settings


def _learn_unguided(chosen: Pixels, asked: Settings) -> tuple[Features, Learned, Settings]:
    if asked.n_clusters != "auto":
        _check_distinct(chosen, asked.known_count)
    features, settings = preparing.learn_features(chosen, asked)
    learned = learning.cluster(features, settings)
    is_free = asked.distance is None and asked.init is None and not asked.keep_outliers
    if is_free and learning.has_starved_class(learned.clusters, features):
        settings = replace(settings, distance="euclidean")
        learned = replace(learning.cluster(features, settings), notes=[_SPLIT])
    return features, learned, settings


def _learn_plainly(
    image: Image, mask: Mask | None, settings: Settings
) -> tuple[Features, Learned, Settings]:
    every = None
    if settings.sample == "all" and learning.fits_in_memory(image, settings):
        inside = preparing.masked(image, mask)
        if len(pixels.cells_of(image)) == 1:
            inside.hold()  # labelling needs it again
        every = learning.gather(inside)
        preparing.check_some(every, image, mask)
        chosen = Pixels(inside, Sample.of(every.T), keep_fill=True)
    else:
        chosen = preparing.choose_pixels(image, mask, settings, keep_fill=True)
    features = preparing.make_features(chosen, None, None, settings.random_state)
    try:
        return features, learning.cluster(features, settings, every), settings
    except InputError as error:
        raise InputError(f"{image.name}: {error}") from None


def _check_distinct(chosen: Pixels, n_clusters: int) -> None:
    count = preparing.count_distinct(chosen.sample.values, n_clusters)
    if count < n_clusters:
        where = "" if chosen.sample.rate >= 1 else " in a sample of it (--sample N takes more)"
        raise InputError(
            f"{chosen.image.name} has {count} distinct value{'s' * (count != 1)}{where}, fewer "
            f"than the {n_clusters} clusters asked for; ask for fewer, or check the image and mask."
        )
