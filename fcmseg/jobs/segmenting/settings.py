"""What `segment` was asked for, and the defaults that follow from the image."""

from dataclasses import asdict, dataclass, replace
from numbers import Integral
from typing import Any, Literal

from fcmseg.core.backends import Device
from fcmseg.core.model import DISTANCES, Distance
from fcmseg.core.projection import SCALINGS, Scaling
from fcmseg.errors import OptionError
from fcmseg.io.image import Image

USUAL_CLASSES = 3
MOST_CLASSES = 255  # that a fit may be asked for; each one costs a map
MOST_NEIGHBOURHOOD = 32  # pixels

# With more channels than this, a scene is hyperspectral: Sentinel-2 has 13, WorldView-3 has 16.
MOST_MULTISPECTRAL = 16
_COMPONENTS = 8  # later ones are mostly noise, which unguided clusters cannot ignore
_TRAINED_COMPONENTS = 16
_SCENE_NEIGHBOURHOOD = 2  # pixels; a larger one tidies fields and loses hedges
_USUAL_M = 2.0
_HYPERSPECTRAL_M = 1.3  # distances differ less in many features, so m = 2 would blur the classes

_FITTING = ("n_clusters", "init", "sample")
_SHAPING = ("m", "distance", "noise", "mixed", "scaling", "components", "smoothing")
_EXCLUDED = {
    "plain": ("scaling", "components", "smoothing", "neighbourhood", "bias", "mixed"),
    "train": (*_FITTING, "plain"),
    "model": (*_FITTING, *_SHAPING, "plain"),
    "mixed": ("m", "distance", "noise"),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`segment` describes each. None leaves the choice to `for_image`."""

    n_clusters: int | Literal["auto"] | None
    m: float | Literal["search"] | None
    init: Any
    plain: bool
    train: bool
    model: bool
    distance: Distance | None
    noise: bool
    mixed: bool
    scaling: Scaling | None
    components: int | None
    smoothing: bool | None
    neighbourhood: int | None
    bias: bool | None
    keep_fill: bool
    keep_outliers: bool
    sample: int | Literal["all"] | None
    random_state: int
    device: Device

    def check(self) -> None:
        for mode, others in _EXCLUDED.items():
            for other in others if getattr(self, mode) else ():
                value = getattr(self, other)
                is_off = mode == "plain" and value in (0, "none")
                if not (value is None or is_off or (value is False and other != "smoothing")):
                    raise OptionError(f"{mode} leaves no choice of {other}; leave one of them out.")
        if self.train and (self.model or self.m == "search"):
            raise OptionError("train goes with neither a model nor a search for m; choose one.")
        if self.init is not None and (self.n_clusters == "auto" or self.m == "search"):
            raise OptionError("given centres go with no search; leave one of them out.")
        if isinstance(self.m, str) and self.m != "search":
            raise OptionError(f"m must be a number of 1 or more, or 'search', not {self.m!r}.")
        if self.train and self.m is not None and not 1 <= float(self.m) < float("inf"):
            raise OptionError(f"m must be a number of 1 or more, not {self.m!r}.")
        check_whole("n_clusters", self.n_clusters, 1, MOST_CLASSES, "auto")
        check_whole("components", self.components, 1)
        check_whole("neighbourhood", self.neighbourhood, 0, MOST_NEIGHBOURHOOD)
        check_whole("sample", self.sample, 100, None, "all")
        check_whole("the seed", self.random_state, 0)
        for name, choices in (("distance", DISTANCES), ("scaling", SCALINGS)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise OptionError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")

    def for_image(self, image: Image, *, structured: bool, signed: bool) -> "Settings":
        """With every open choice made.

        `structured` says that neighbours resemble each other, and `signed` that every channel has
        many negative values, as a CT does, which no multiplicative field can have made.
        """
        scan = len(image.shape) == 3 or image.grid.kind == "volume"
        spectral = image.n_channels > 1 and not scan
        many = image.n_channels > MOST_MULTISPECTRAL
        shaped = (self.train or (spectral and structured and not many)) and not self.mixed
        spatial = structured and not self.mixed
        usual: dict[str, Any] = {
            "distance": "gath-geva" if shaped else "euclidean",
            "scaling": "noise" if many and not self.mixed else "standard",
            "components": (_TRAINED_COMPONENTS if self.train else _COMPONENTS) if many else None,
            "smoothing": spatial and not spectral and not many,
            "neighbourhood": _SCENE_NEIGHBOURHOOD if spatial and spectral else 0,
            "bias": spatial and scan and not signed and not many,
        }
        if self.distance == "spectral-angle":  # angles between spectra as they are
            usual |= {"scaling": "none", "bias": False}
        if self.plain:
            usual = {"distance": "euclidean", "scaling": "none", "sample": "all"}
            usual |= {"smoothing": False, "neighbourhood": 0, "bias": False}
        return replace(self, **{k: v for k, v in usual.items() if getattr(self, k) is None})

    @property
    def known_count(self) -> int:
        """The number of classes, or a stand-in for the steps that come before it is found."""
        return USUAL_CLASSES if self.n_clusters in (None, "auto") else int(self.n_clusters)

    @property
    def usual_m(self) -> float:
        round_in_many = self.scaling == "noise" and self.distance != "gath-geva"
        return _HYPERSPECTRAL_M if round_in_many or self.mixed else _USUAL_M

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def check_whole(name: str, value: Any, low: int, high: int | None = None, word: str = "") -> None:
    if value is None or (word and value == word):
        return
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_whole and low <= int(value) <= (high or int(value))):
        bounds = f"from {low} to {high}" if high else f"of {low} or more"
        other = f", or {word!r}" if word else ""
        raise OptionError(f"{name} must be a whole number {bounds}{other}, not {value!r}.")
