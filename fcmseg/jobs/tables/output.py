"""A clustered table's rows and centres, as DataFrames and as files."""

from __future__ import annotations

from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fcmseg.core.profiles import KINDS
from fcmseg.core.threads import thread_count, thread_limit, thread_map
from fcmseg.io.atomic import PathLike, staged
from fcmseg.io.tables.writer import fractions, write_csv
from fcmseg.jobs.records import write_json

if TYPE_CHECKING:
    import pandas as pd

    from fcmseg.jobs.tables.result import Clustering


def file_names(stem: str) -> list[str]:
    return [f"{stem}_{end}" for end in ("memberships.csv", "centers.csv", "qc.png", "result.json")]


def save(result: Clustering, directory: PathLike, stem: str, overwrite: bool) -> list[Path]:
    rows, centers, picture, record = names = file_names(stem)
    threads = thread_count()
    with staged(directory, names, overwrite=overwrite, inputs=result.inputs) as scratch:

        def draw() -> None:
            (scratch / picture).write_bytes(result.picture())
            write_json(scratch / record, result.record())

        def write() -> None:
            given, added = result.features.table.columns, _added(result)
            text = {name: fractions(c) for name, c in added.items() if isinstance(c, np.ndarray)}
            kept = dict(zip(_apart(list(given), added), given.values(), strict=True))
            with thread_limit(threads):  # a long table goes on well after the picture is done
                write_csv(scratch / rows, kept | added | text)
            write_csv(scratch / centers, cluster_rows(result))

        thread_map(lambda task: task(), (draw, write))  # Arrow releases the GIL that drawing holds
    return [Path(directory, name) for name in names]


def rows_frame(result: Clustering) -> pd.DataFrame:
    import pandas as pd

    added = pa.table(_added(result)).to_pandas(types_mapper={pa.int32(): pd.Int32Dtype()}.get)
    given = result.frame
    if given is None:
        measured = dict(zip(result.columns, result.features.values, strict=True))
        given = pa.table(result.features.table.columns | measured).to_pandas()
    given = given.set_axis(_apart(list(given.columns), added), axis=1)
    return given.assign(**{name: column.array for name, column in added.items()})


def cluster_rows(result: Clustering) -> list[dict[str, Any]]:
    centers = [*result.centers.tolist(), [None] * len(result.columns)]
    rows = []
    for one, center in zip(result.classes, centers, strict=False):
        sizes = {key: one[key] for key in ("size", "share", "membership_share")}
        sizes = {"cluster": one["code"]} | sizes
        rows.append(sizes | dict(zip(_apart(result.columns, sizes), center, strict=True)))
    return rows


def _added(result: Clustering) -> dict[str, Any]:
    """The columns that the rows gain. Those that are NumPy arrays run from 0 to 1."""
    unassigned, profiles = result.labels == 0, result.profiles
    added = {"cluster": pa.array(result.labels, mask=unassigned)}
    for code, column in enumerate(result.memberships.T, 1):
        added[f"membership_{code}"] = column
    kinds = sum(i * getattr(profiles, kind).view(np.int8) for i, kind in enumerate(KINDS))
    added["profile"] = pa.array(KINDS).take(pa.array(kinds, mask=unassigned))
    if result.before is not None and profiles.shift is not None:
        earlier = result.before.argmax(axis=0).astype(np.int32) + 1
        added["previous_cluster"] = pa.array(earlier, mask=np.isnan(result.before[0]))
        added["shift_from_previous"] = profiles.shift
    return added


def _apart(names: list[str], added: Container[str]) -> list[str]:
    """The user's names, with `input_` before any that an added column has too."""

    def free(name: str) -> str:
        return free(f"input_{name}") if name in added or name in names else name

    return [free(name) if name in added else name for name in names]
