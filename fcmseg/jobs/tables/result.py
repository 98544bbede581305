"""What `cluster` returns."""

from __future__ import annotations

import html
import json
import platform
from base64 import b64encode
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fcmseg import __version__
from fcmseg.core.fitting import fit
from fcmseg.core.labelling import label
from fcmseg.core.profiles import KINDS, Profiles, profile
from fcmseg.core.selection import Selection, indices_of
from fcmseg.core.solver import Fit
from fcmseg.core.threads import thread_map
from fcmseg.core.typicality import spreads, typicalities
from fcmseg.core.validity import Validity, sample_rows, silhouette
from fcmseg.io.atomic import PathLike, staged
from fcmseg.io.tables.writer import write_csv
from fcmseg.jobs.tables.features import Features, Scaling, listed
from fcmseg.report.colors import NOISE_COLOR, class_colors

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1

_DECIMALS = 6  # of a written membership: all that float32 holds
_SAMPLE_ROWS = 20_000  # for the indices, the comparison with k-means and the picture
_SILHOUETTE_ROWS = 3000  # costs its square; good to about 0.005
_LISTED_ROWS = 10


def file_names(stem: str) -> list[str]:
    return [f"{stem}_{end}" for end in ("memberships.csv", "centers.csv", "qc.png", "result.json")]


@dataclass(eq=False, repr=False, kw_only=True)
class Clustering:
    """A clustered table. `table` has its rows with their clusters, and `summary` the clusters.

    Attributes
    ----------
    samples
        The rows that have a cluster as the fit saw them, which by default is standardised.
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
        self._some = sample_rows(len(self.samples), _SAMPLE_ROWS, 0)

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
        # At m = 2 whatever the fit's, so that marginal always means three radii from every centre.
        typical = typicalities(
            replace(model, m=2.0), self.samples, spreads(model, self.samples[self._some])
        )
        typical[:, self._labels == len(model.centers)] = 0
        before = None if self.before is None else self.before[:, self.features.complete]
        found = profile(now.T, typicalities=typical.T, before=None if before is None else before.T)
        parts = {name: part for name, part in vars(found).items() if part is not None}
        gaps = {name: False if part.dtype == bool else np.nan for name, part in parts.items()}
        return replace(found, **{name: self._by_row(parts[name], gaps[name]) for name in parts})

    @cached_property
    def validity(self) -> Validity:
        """The validity indices, from at most 20,000 rows."""
        return indices_of(self.fit.model, self.samples[self._some], _SILHOUETTE_ROWS)

    @property
    def table(self) -> pd.DataFrame:
        """The rows, each with its cluster, memberships and profile."""
        import pandas as pd

        added = pa.table(self._added()).to_pandas(types_mapper={pa.int32(): pd.Int32Dtype()}.get)
        given = self.frame
        if given is None:
            measured = dict(zip(self.columns, self.features.values, strict=True))
            given = pa.table(self.features.table.columns | measured).to_pandas()
        given = given.set_axis(_apart(list(given.columns), added), axis=1)
        return given.assign(**{name: column.array for name, column in added.items()})

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each cluster: its size, its shares of rows and of membership, its centre."""
        import pandas as pd

        return pd.DataFrame(self._cluster_rows()).set_index("cluster")

    def record(self) -> dict[str, Any]:
        """What `<stem>_result.json` holds."""
        features, found = self.features, self.fit
        return {
            "format_version": FORMAT_VERSION,
            "job": "cluster",
            "versions": {"fcmseg": __version__, "python": platform.python_version()},
            "table": features.table.name,
            "settings": {"n_clusters": len(self.centers), "m": found.model.m} | self.settings,
            "columns": self.columns,
            "carried": features.carried,
            "rows": len(features.table),
            "unassigned": len(features.table) - len(self.samples),
            "gaps": features.gaps,
            "classes": self.classes,
            "centers": self.centers.tolist(),
            "scaling": {name: values.tolist() for name, values in vars(self.scaling).items()},
            "convergence": {
                "converged": found.converged,
                "n_iter": found.n_iter,
                "objective": found.objective,
            },
            "validity": self.validity.to_dict(),
            "kmeans": self._kmeans,
            "profiles": self.profiles.counts(),
            "most_ambiguous": self.most_ambiguous(),
            "selection": self.selection and self.selection.to_dict(),
            "warnings": list(self.warnings),
        }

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
                    "memberships": [
                        round(float(u), _DECIMALS) for u in self.memberships[row, pair]
                    ],
                }
            )
        return entries

    def notes(self) -> list[str]:
        """In words: the columns used and not, the gaps, the profiles, and how k-means compares."""
        features, counts = self.features, self.profiles.counts()
        scaled = ", standardised" * self.settings["standardize"]
        notes = [f"Clustered{scaled}: {listed(self.columns)}."]
        if features.carried:
            carried = [f"{name} ({reason})" for name, reason in features.carried.items()]
            notes.append(f"Carried through, not clustered: {listed(carried)}.")
        if features.rows_with_gaps:
            gaps = listed([f"{name} ({count:,})" for name, count in features.gaps.items()])
            notes.append(f"Rows unassigned for gaps: {features.rows_with_gaps:,}, in {gaps}.")
        notes.append(f"Profiles: {', '.join(f'{n:,} {kind}' for kind, n in counts.items())}.")
        if self._kmeans["silhouette"] is not None:
            notes.append(
                f"k-means puts {self._kmeans['agreement']:.1%} of the rows in the same cluster; "
                f"its silhouette is {self._kmeans['silhouette']:.3f}, against "
                f"{self._kmeans['fcm_silhouette']:.3f} here."
            )
        return notes

    def picture(self) -> bytes:
        """Every figure on one page, as a PNG."""
        from fcmseg.report.sheet import Summary
        from fcmseg.report.table_picture import Partition, table_png

        row = self.profiles.most_ambiguous(1)[0]
        partition = Partition(
            samples=self.samples[self._some],
            memberships=self._memberships.T[self._some],
            centers=self.fit.model.centers,
            feature_names=self.columns,
            unit="standard deviations from the mean" * self.settings["standardize"],
            history=self.fit.history,
            selection=self.selection,
            ambiguous=self.memberships[row],
            ambiguous_row=self.features.table.row_numbers[row],
        )
        summary = Summary(
            title=str(self),
            names=[one["name"] for one in self.classes],
            codes=[one["code"] for one in self.classes],
            colors=[one["color"] for one in self.classes],
            sizes=[f"{one['size']:,} rows ({one['share']:.1%})" for one in self.classes],
            notes=self.notes(),
            warnings=self.warnings,
        )
        return table_png(partition, summary)

    def save(
        self, directory: PathLike, *, overwrite: bool = False, stem: str | None = None
    ) -> list[Path]:
        """Write the rows, the centres, the picture and the record; all or none. Returns paths."""
        rows, centers, picture, record = names = file_names(stem or self.stem)
        with staged(directory, names, overwrite=overwrite, inputs=self.inputs) as scratch:
            text = json.dumps(self.record(), indent=2, allow_nan=False, default=np.generic.item)
            (scratch / record).write_text(text + "\n")
            write_csv(scratch / centers, self._cluster_rows())
            given, added = self.features.table.columns, self._added()
            output = dict(zip(_apart(list(given), added), given.values(), strict=True)) | added
            tasks = (
                lambda: (scratch / picture).write_bytes(self.picture()),
                lambda: write_csv(scratch / rows, output),  # in Arrow, so the two run at once
            )
            thread_map(lambda task: task(), tasks)
        return [Path(directory, name) for name in names]

    @cached_property
    def _kmeans(self) -> dict[str, Any]:
        """How k-means, started from these centres, labels the same rows."""
        rows, own = self.samples[self._some], self._labels[self._some]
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

    def _added(self) -> dict[str, Any]:
        unassigned, profiles = self.labels == 0, self.profiles
        added = {"cluster": pa.array(self.labels, mask=unassigned)}
        for code, column in enumerate(self.memberships.T, 1):
            added[f"membership_{code}"] = column.round(_DECIMALS)
        kinds = sum(i * getattr(profiles, kind).view(np.int8) for i, kind in enumerate(KINDS))
        added["profile"] = pa.array(KINDS).take(pa.array(kinds, mask=unassigned))
        if self.before is not None and profiles.shift is not None:
            earlier = self.before.argmax(axis=0).astype(np.int32) + 1
            added["previous_cluster"] = pa.array(earlier, mask=np.isnan(self.before[0]))
            added["shift_from_previous"] = profiles.shift.round(_DECIMALS)
        return added

    def _cluster_rows(self) -> list[dict[str, Any]]:
        centers = [*self.centers.tolist(), [None] * len(self.columns)]
        rows = []
        for one, center in zip(self.classes, centers, strict=False):
            sizes = {key: one[key] for key in ("size", "share", "membership_share")}
            sizes = {"cluster": one["code"]} | sizes
            rows.append(sizes | dict(zip(_apart(self.columns, sizes), center, strict=True)))
        return rows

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


def _apart(names: list[str], added: Container[str]) -> list[str]:
    """The user's names, with `input_` before any that an added column has too."""

    def free(name: str) -> str:
        return free(f"input_{name}") if name in added or name in names else name

    return [free(name) if name in added else name for name in names]
