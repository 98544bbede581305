"""What `segment`, `segment_brain` and `fuse` return."""

from __future__ import annotations

import html
import platform
import sys
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fcmseg import __version__
from fcmseg.core.progress import track
from fcmseg.io.atomic import PathLike
from fcmseg.io.image import Image
from fcmseg.jobs.bands import composite_bands
from fcmseg.jobs.maps import NOISE_KEY, Class, Maps, MapSource, held, label_dtype
from fcmseg.jobs.records import strict_json
from fcmseg.jobs.survey import Overview, Size, as_sizes, measure, size_unit
from fcmseg.metrics.uncertainty import uncertainty
from fcmseg.report.colors import NOISE_COLOR, class_color
from fcmseg.spatial.windows import Window, stream_map, whole

FORMAT_VERSION = 1


@dataclass(eq=False, repr=False, kw_only=True)
class Segmentation:
    """Labels and a probability map for each class, on the grid of `image`.

    Maps are computed when they are first asked for. `save` works window by window, so a scene
    that does not fit in memory can be saved, as long as `probabilities` is left alone.

    Attributes
    ----------
    classes
        The code and name of each class, in the order of the maps.
    centers
        (classes, channels), in the image's own units. A noise class has none.
    warnings
        Every doubt about the result.
    scores
        Agreement with the reference, if one was given.
    model
        What labels another image the same way; `segment` takes it as `model=`.
    details
        The job's own part of `record()`: its settings, convergence and so on. A function
        stands for a value that is known only once the image has been read.
    extras
        Further maps to save, by the end of their file names.
    """

    image: Image
    classes: Sequence[Class]
    maps: MapSource
    job: str
    centers: np.ndarray | None = None
    warnings: list[str] = field(default_factory=list)
    scores: Any = None
    model: Any = None
    details: dict[str, Any] = field(default_factory=dict)
    extras: Mapping[str, Callable[[], np.ndarray]] = field(default_factory=dict)
    windows: Sequence[Window] = ()  # that `maps` is best asked for; by default the whole grid
    inputs: Sequence[Path] = ()  # files besides the image's that saving must not replace
    notes: Sequence[str] = ()  # lines for the picture
    soft_sizes: bool = False  # sizes are sums of the maps, not counts of the labels
    shown: Mapping[int, str] | None = None  # channels of `Maps.values` for a scene's composite
    focus: int | None = None  # the label that the picture's planes pass through
    backdrop: int = 0  # the channel that a volume's picture shows

    _totals: np.ndarray | None = field(default=None, init=False)
    _overview: Overview | None = field(default=None, init=False)

    @cached_property
    def labels(self) -> np.ndarray:
        """The code of the likeliest class; 0 outside the mask and where there is no data."""
        if len(self.windows) <= 1:
            return self._held().labels
        labels = self._empty((), label_dtype(self.classes))
        for window, part in self.stream(lambda _, maps: maps.labels):
            labels[window] = part
        return labels

    @cached_property
    def probabilities(self) -> np.ndarray:
        """float32, (classes, *spatial shape). They sum to 1 wherever there is a label."""
        if len(self.windows) <= 1:
            return self._held().probabilities
        probabilities = self._empty((len(self.classes),), np.dtype(np.float32))
        self.labels = self._empty((), label_dtype(self.classes))

        def keep(window: Window) -> None:
            probabilities[:, *window], self.labels[window], _ = self.maps(window)

        for _ in self._each(keep, self.windows):
            pass
        if not self.shown:  # else only `maps` has what the picture shows
            self.maps = held(probabilities, self.labels)
        return probabilities

    @property
    def uncertainty(self) -> np.ndarray:
        """One minus the lead of the likeliest class over the next: 0 is sure, 1 a tie."""
        return uncertainty(self.probabilities)

    @property
    def names(self) -> dict[int, str]:
        """The name of each code."""
        return {one.code: one.name for one in self.classes}

    @property
    def colors(self) -> list[str]:
        """Each class's colour in pictures and colour tables."""
        keys = (one.key for one in self.classes)
        return [NOISE_COLOR if key == NOISE_KEY else class_color(i) for i, key in enumerate(keys)]

    @property
    def unit(self) -> str:
        """The unit of `sizes`: mL, ha, or else voxels or pixels."""
        return size_unit(self.image.grid)

    @property
    def sizes(self) -> dict[int, Size]:
        """By code: the number of voxels labelled, the amount in `unit`, and the share."""
        return dict(zip(self.names, as_sizes(self._surveyed()), strict=True))

    @property
    def is_scene(self) -> bool:
        return self.image.grid.suffix == ".tif"

    def stream(self, convert: Callable[[Window, Maps], Any]) -> Generator[tuple[Window, Any]]:
        """Yield each window with `convert(window, maps)`, computed a little ahead."""
        if len(self.windows) <= 1:
            self._held()
        windows, grid = self.windows or [whole(self.image.shape)], self.image.grid
        overview = Overview(grid.shape, self.shown or self._composite()) if self.is_scene else None

        def work(window: Window) -> tuple[Window, Any, np.ndarray]:
            maps = self.maps(window)
            if overview:
                values = self.image.read(window)[0] if maps.values is None else maps.values
                overview.note(window, maps, values)
            totals = measure(maps, window, grid, self.classes, soft=self.soft_sizes)
            return window, convert(window, maps), totals

        totals = np.zeros((len(self.classes), 2))
        for window, converted, part in self._each(work, windows):
            totals += part
            yield window, converted
        self._totals, self._overview = totals, overview

    def record(self) -> dict[str, Any]:
        """What `<stem>_result.json` holds."""
        libraries = {n: sys.modules[n].__version__ for n in ("numpy", "numba") if n in sys.modules}
        image, sizes = self.image, self.sizes
        record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "job": self.job,
            "versions": {"fcmseg": __version__, "python": platform.python_version(), **libraries},
            "image": {
                "name": image.name,
                "shape": image.shape,
                "spacing": image.grid.spacing,
                "spacing_unit": image.grid.unit,
                "channels": image.channel_names,
            },
            "unit": self.unit,
            "total": sum(size.amount for size in sizes.values()),
            "classes": [
                {"code": one.code, "key": one.key, "name": one.name, "color": color}
                | {"size": size.amount, "share": size.share, "count": size.labelled}
                for one, color, size in zip(self.classes, self.colors, sizes.values(), strict=True)
            ],
            "centers": self.centers,
            **self._details(),
            "scores": None if self.scores is None else self.scores.to_dict(),
            "warnings": self.warnings,
        }
        return strict_json(record)

    def picture(self) -> bytes:
        """The QC picture, as a PNG."""
        from fcmseg.jobs.picture import draw

        self._surveyed()
        return draw(self, self._overview)

    def save(
        self,
        directory: PathLike,
        *,
        overwrite: bool = False,
        stem: str | None = None,
        format: str | None = None,
        uncertainty: bool = False,
        float32: bool = False,
    ) -> list[Path]:
        """Write the labels, maps, picture and record; all of them or none. Returns their paths.

        Parameters
        ----------
        overwrite
            Replace an earlier result of the same stem.
        stem
            What the file names start with. By default, the image's name.
        format
            For volumes: "nii.gz" (the default), "nii", "nrrd", "mha", or "dicom-seg", which
            adds a DICOM segmentation of the source series to the default files.
        uncertainty
            Also write the uncertainty map.
        float32
            Write a scene's probabilities as float32 rather than as bytes from 0 to 250.
        """
        from fcmseg.jobs.saving import Request, save

        request = Request(stem or self.image.stem, format, uncertainty, float32)
        return save(self, Path(directory), request, overwrite=overwrite)

    def size_text(self, amount: float) -> str:
        """An amount in `unit`, to as many digits as people read."""
        if self.unit not in ("mL", "ha"):
            return f"{amount:,.0f}"
        return f"{amount:,.1f}" if amount >= 10 else f"{amount:.3g}"

    def _each(self, work: Callable[[Window], Any], windows: Sequence[Window]) -> Iterable[Any]:
        # A volume's slabs are large and use the threads inside, so they go one at a time.
        results = stream_map(work, windows) if self.is_scene else map(work, windows)
        return track(results, "Labelling", len(windows))

    def _details(self) -> dict[str, Any]:
        return {key: value() if callable(value) else value for key, value in self.details.items()}

    def _composite(self) -> dict[int, str]:
        names = self.image.channel_names
        return {band: names[band] for band in composite_bands(self.image, self.centers)}

    def _held(self) -> Maps:
        maps = self.maps(whole(self.image.shape))
        self.maps = held(*maps)
        return maps

    def _surveyed(self) -> np.ndarray:
        if self._totals is None:
            for _ in self.stream(lambda *_: None):
                pass
        assert self._totals is not None
        return self._totals

    def _empty(self, leading: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Laid out so that a volume's windows, cut across its last axis, are runs of memory."""
        if self.is_scene:
            return np.empty((*leading, *self.image.shape), dtype)
        stored = np.empty((*self.image.shape, *leading), dtype, order="F")
        return np.moveaxis(stored, -1, 0) if leading else stored

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the maps themselves, in place of the means to compute them."""
        maps = held(self.probabilities, self.labels)
        extras = {key: make().copy for key, make in self.extras.items()}
        known = {"maps": maps, "extras": extras, "details": self._details(), "shown": None}
        return vars(self) | known

    def __repr__(self) -> str:
        return f"<Segmentation of {self.image.name}: {', '.join(self.names.values())}>"

    def _repr_png_(self) -> bytes:
        return self.picture()

    def _repr_html_(self) -> str:
        from base64 import b64encode

        source = f"data:image/png;base64,{b64encode(self.picture()).decode()}"
        return f'<img src="{source}" alt="{html.escape(repr(self))}" style="max-width: 100%">'
