"""`fcmseg cluster`."""

from __future__ import annotations

import logging
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from fcmseg.cli.options import DEFAULTS, Common, Output, parse_clusters, parse_fuzziness
from fcmseg.cli.terminal import print_table
from fcmseg.errors import OptionError

if TYPE_CHECKING:
    from fcmseg.core.recommendation import Selection
    from fcmseg.jobs.tables.result import Clustering

_MOST_CENTER_COLUMNS = 8  # that fit across a terminal; the centres' file has them all
_AMBIGUOUS_ROWS = 5
_MOST_SEARCHED = 1000  # clusters

_Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]


@Parameter(name="*", group="Reading")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a table, where it cannot be told.

    Parameters
    ----------
    sheet
        The sheet of a workbook. By default, the first that holds a table.
    header_row
        The row of column names, from 1; 0 if there is none. By default it is found.
    decimal
        The decimal mark, for a table in which 1.234 or 1,234 could mean either.
    encoding
        Of a CSV or TSV file, such as cp1252 or utf-16.
    """

    sheet: str | None = None
    header_row: int | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str = "utf-8"


_AS_FOUND = Reading()


def cluster(
    table: Path,
    /,
    *,
    output: Output,
    clusters: Annotated[str, Parameter(alias="-c")],
    fuzziness: Annotated[str | None, Parameter(alias="-m")] = None,
    columns: _Names = None,
    exclude: _Names = None,
    standardize: Annotated[bool, Parameter(negative="--no-standardize")] = True,
    distance: Literal["euclidean", "gustafson-kessel", "gath-geva", "spectral-angle"] = "euclidean",
    noise: bool = False,
    previous: Path | None = None,
    key: str | None = None,
    device: Literal["cpu", "cuda"] = "cpu",
    reading: Reading = _AS_FOUND,
    common: Common = DEFAULTS,
) -> None:
    """Cluster the rows of a table.

    Parameters
    ----------
    table
        A CSV, TSV or xlsx file with one sample in each row.
    clusters
        The number of clusters, or auto to choose among 2 to 15, or a range such as 3-20.
    fuzziness
        m, or search to choose it. Near 1 the clusters are almost hard. By default 2, lowered
        where the fit would collapse.
    columns
        The columns to cluster. By default, all that hold measurements.
    exclude
        Columns to carry through without clustering them.
    standardize
        Give every column the same spread, so that its unit does not matter.
    distance
        euclidean finds round clusters; gustafson-kessel and gath-geva, elongated ones;
        spectral-angle compares the rows' proportions and ignores their size.
    noise
        Add a last class for the rows that are far from every centre.
    previous
        An earlier snapshot of the table, to find the rows that moved.
    key
        The column that names a row in both snapshots. By default, the first that can.
    device
        Where to fit.
    """
    counts, m = _counts(clusters), parse_fuzziness(fuzziness)
    from fcmseg.io.atomic import check_free
    from fcmseg.jobs.tables.cluster import cluster as run
    from fcmseg.jobs.tables.output import file_names

    with common.applied():
        check_free(output, file_names(table.stem), overwrite=common.overwrite, inputs=[table])
        result = run(
            table,
            counts,
            m=m,
            columns=columns,
            exclude=exclude or (),
            standardize=standardize,
            distance=distance,
            noise=noise,
            previous=previous,
            key=key,
            random_state=common.seed,
            device=device,
            **asdict(reading),
        )
        paths = result.save(output, overwrite=common.overwrite)
        _print_clustering(result)
        logging.getLogger("fcmseg").info(
            "Wrote %d files to %s. Look at %s.", len(paths), output, paths[-2].name
        )


def _counts(text: str) -> Any:
    """Here -c also takes a range to search."""
    if not (ends := re.fullmatch(r"(\d+)-(\d+)", text)):
        return parse_clusters(text)
    first, last = map(int, ends.groups())
    if not 1 <= first <= last <= _MOST_SEARCHED:
        raise OptionError(f"-c takes a rising range within 1-{_MOST_SEARCHED}, not {text!r}.")
    return range(first, last + 1)


def _print_selection(selection: Selection) -> None:
    """Print the indices of a search's finalists, and its recommendation."""
    shown = {
        "fuzzy silhouette": "fuzzy_silhouette",
        "silhouette": "silhouette",
        "overlap": "overlap",
        "Xie-Beni": "xie_beni",
        "partition coefficient": "partition_coefficient",
    }
    rows = [
        [
            f"{one.n_clusters}{' *' * (one is selection.best)}{' collapsed' * one.collapsed}",
            f"{one.m:g}",
            *(_index(getattr(one.indices, index)) for index in shown.values()),
        ]
        for one in selection.finalists()
    ]
    print_table(["clusters", "m", *shown], rows)
    print(f"* {selection}\n")


def _print_clustering(result: Clustering) -> None:
    from fcmseg.jobs.tables.features import listed

    if result.selection is not None:
        _print_selection(result.selection)
    print(result, *result.notes(), "", sep="\n")
    names = result.columns[:_MOST_CENTER_COLUMNS]
    centers = [[_number(value) for value in center[: len(names)]] for center in result.centers]
    rows = [
        [one["name"], f"{one['size']:,}", f"{one['share']:.1%}", *center]
        for one, center in zip(result.classes, [*centers, [""] * len(names)], strict=False)
    ]
    print_table(["cluster", "rows", "share", *(listed([name]) for name in names)], rows)
    if len(result.classes) > 1:
        rows = [
            [
                f"row {one['row']}  {listed([one['name'][:40]])}",
                *map("{}: {:.3f}".format, one["clusters"], one["memberships"]),
            ]
            for one in result.most_ambiguous(_AMBIGUOUS_ROWS)
        ]
        print()
        print_table(["most ambiguous", "first", "second"], rows)


def _index(value: float) -> str:
    return f"{value:.3f}" if value < 1000 else f"{value:.1e}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
