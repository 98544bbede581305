"""What `cluster` returns."""

from __future__ import annotations

import html
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fcmseg.core.fitting import fit
from fcmseg.core.labelling import label
from fcmseg.core.profiles import Profiles, profile
from fcmseg.core.recommendation import Selection
from fcmseg.core.selection import indices_of
from fcmseg.core.solver import Fit
from fcmseg.core.threads import spans, thread_map
from fcmseg.core.typicality import spreads, typicalities
from fcmseg.core.validity import Validity, sample_rows, silhouette
from fcmseg.io.atomic import PathLike
from fcmseg.jobs.tables import describing, output
from fcmseg.jobs.tables.features import Features, Scaling
from fcmseg.report.colors import NOISE_COLOR, class_colors

if TYPE_CHECKING:
    import pandas as pd

_SAMPLE_ROWS = 20_000  # for the indices, the comparison with k-means and the picture
_SILHOUETTE_ROWS = 3000  # costs its square; good to about 0.005
_BLOCK_ROWS = 16_384  # whose typicalities stay in the cache
_LISTED_ROWS = 10


@dataclass(eq=False, repr=False, kw_only=True)
class Clustering:
    """A clustered table. `table` has its rows with their clusters, and `summary` the clusters.

    Attributes
    ----------
    samples
        The rows that have a cluster as the fit saw them, which by default is standardised.
    some
        The positions of the samples from which the indices and the figures are made.
    fit
        Has the `model` in those units, the `objective` and its `history`.
    selection
        The search, if there was one.
    warnings
        Every doubt about the result.
    """

    features: Features
    scaling: Scaling
    samples: np.ndarray
    fit: Fit
    selection: Selection | None
    before: np.ndarray | None  # (classes, rows) in an earlier snapshot, NaN where unknown
    settings: dict[str, Any]
    warnings: list[str]
    inputs: Sequence[Path]
    stem: str
    frame: pd.DataFrame | None = None  # the table, if it was given as one

    def __post_init__(self) -> None:
        self._memberships, self._labels = label(self.fit.model, self.samples)
        self.some = sample_rows(len(self.samples), _SAMPLE_ROWS, 0)

    @property
    def columns(self) -> list[str]:
        """The columns that were clustered."""
        return self.features.names

    @property
    def centers(self) -> np.ndarray:
        """(clusters, columns), in the table's own units."""
        return self.scaling.restored(self.fit.model.centers)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's cluster, from 1 with a noise class last; 0 for a row that has none."""
        return self._by_row(self._labels + 1, 0)

    @cached_property
    def memberships(self) -> np.ndarray:
        """float32, (rows, classes); NaN for a row that has no cluster."""
        return self._by_row(self._memberships, np.nan).T

    @cached_property
    def profiles(self) -> Profiles:
        """Core, leaning, torn, marginal and moved rows. A row without a cluster is none of them."""
        model, now = self.fit.model, self._memberships
        spread = spreads(model, self.samples[self.some])

        def most_typical(rows: slice) -> np.ndarray:
            # At m = 2 whatever the fit's: marginal always means three radii from every centre.
            return typicalities(replace(model, m=2.0), self.samples[rows], spread).max(axis=0)

        typical = np.concatenate(thread_map(most_typical, spans(len(self.samples), _BLOCK_ROWS)))
        typical[self._labels == len(model.centers)] = 0
        before = None if self.before is None else self.before[:, self.features.complete]
        found = profile(
            now.T, typicalities=typical[:, None], before=None if before is None else before.T
        )
        parts = {name: part for name, part in vars(found).items() if part is not None}
        gaps = {name: False if part.dtype == bool else np.nan for name, part in parts.items()}
        return replace(found, **{name: self._by_row(parts[name], gaps[name]) for name in parts})

    @cached_property
    def validity(self) -> Validity:
        """The validity indices, from at most 20,000 rows."""
        return indices_of(self.fit.model, self.samples[self.some], _SILHOUETTE_ROWS)

    @property
    def table(self) -> pd.DataFrame:
        """The rows, each with its cluster, memberships and profile."""
        return output.rows_frame(self)

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each cluster: its size, its shares of rows and of membership, its centre."""
        import pandas as pd

        return pd.DataFrame(output.cluster_rows(self)).set_index("cluster")

    def record(self) -> dict[str, Any]:
        """What `<stem>_result.json` holds."""
        return describing.record(self)

    @cached_property
    def classes(self) -> list[dict[str, Any]]:
        """Each class's code, name, colour, size in rows, and shares of rows and of membership."""
        k, count = len(self.centers), len(self.samples)
        sizes = np.bincount(self._labels, minlength=len(self._memberships)).tolist()
        sums = self._memberships.sum(axis=1, dtype=np.float64).tolist()
        colors = [*class_colors(k), NOISE_COLOR]
        return [
            {"code": i + 1, "name": str(i + 1) if i < k else "noise", "color": colors[i]}
            | {"size": size, "share": size / count, "membership_share": sums[i] / count}
            for i, size in enumerate(sizes)
        ]

    def most_ambiguous(self, count: int = _LISTED_ROWS) -> list[dict[str, Any]]:
        """The rows nearest to a border: row number, identifier, two clusters, their memberships."""
        table, keys = self.features.table, self.features.possible_keys
        entries = []
        for row in self.profiles.most_ambiguous(count):
            pair = np.argsort(-self.memberships[row], kind="stable")[:2]
            entries.append(
                {
                    "row": int(table.row_numbers[row]),
                    "name": str(table.columns[keys[0]][row].as_py()) if keys else "",
                    "clusters": (pair + 1).tolist(),
                    "memberships": [round(float(u), 6) for u in self.memberships[row, pair]],
                }
            )
        return entries

    def notes(self) -> list[str]:
        """In words: the columns used and not, the gaps, the profiles, and how k-means compares."""
        return describing.notes(self)

    def picture(self) -> bytes:
        """Every figure on one page, as a PNG."""
        return describing.picture(self)

    def save(
        self, directory: PathLike, *, overwrite: bool = False, stem: str | None = None
    ) -> list[Path]:
        """Write the rows, the centres, the picture and the record; all or none. Returns paths."""
        return output.save(self, directory, stem or self.stem, overwrite)

    @cached_property
    def kmeans(self) -> dict[str, Any]:
        """How k-means, started from these centres, labels the same rows."""
        rows, own = self.samples[self.some], self._labels[self.some]
        centers = self.fit.model.centers
        crisp = label(fit(rows, len(centers), m=1, init=centers).model, rows)[1]
        few = sample_rows(len(rows), _SILHOUETTE_ROWS, 0)
        found = {
            "agreement": float(np.mean(crisp == own)),
            "silhouette": silhouette(rows[few], crisp[few]),
            "fcm_silhouette": silhouette(rows[few], own[few]),
        }
        return found if np.isfinite(list(found.values())).all() else dict.fromkeys(found)

    def _by_row(self, values: np.ndarray, gap: Any) -> np.ndarray:
        """Values by sample along the last axis, spread over all the rows."""
        complete = self.features.complete
        if len(self.samples) == len(complete):
            return values
        spread = np.full((*values.shape[:-1], len(complete)), gap, values.dtype)
        spread[..., complete] = values
        return spread

    def __str__(self) -> str:
        k, m = len(self.centers), self.fit.model.m
        rows = f"{len(self.samples):,} rows"
        return f"{self.features.table.name}: {rows} in {k} cluster{'s' * (k > 1)}, m = {m:g}"

    def __repr__(self) -> str:
        return f"<Clustering of {self}>"

    def _repr_png_(self) -> bytes:
        return self.picture()

    def _repr_html_(self) -> str:
        source = f"data:image/png;base64,{b64encode(self.picture()).decode()}"
        picture = f'<img src="{source}" alt="{html.escape(str(self))}" style="max-width: 100%">'
        return self.summary.to_html(float_format="{:.4g}".format, max_cols=24) + picture
