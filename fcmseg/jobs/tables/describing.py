"""A clustered table told three ways: as a record, in words and as a picture."""

from __future__ import annotations

import platform
from typing import TYPE_CHECKING, Any

from fcmseg import __version__
from fcmseg.jobs.records import strict_json
from fcmseg.jobs.tables.features import listed

if TYPE_CHECKING:
    from fcmseg.jobs.tables.result import Clustering

FORMAT_VERSION = 1


def record(result: Clustering) -> dict[str, Any]:
    features, found = result.features, result.fit
    content = {
        "format_version": FORMAT_VERSION,
        "job": "cluster",
        "versions": {"fcmseg": __version__, "python": platform.python_version()},
        "table": features.table.name,
        "settings": {"n_clusters": len(result.centers), "m": found.model.m} | result.settings,
        "columns": result.columns,
        "carried": features.carried,
        "rows": len(features.table),
        "unassigned": len(features.table) - len(result.samples),
        "gaps": features.gaps,
        "classes": result.classes,
        "centers": result.centers,
        "scaling": vars(result.scaling),
        "convergence": {
            "converged": found.converged,
            "n_iter": found.n_iter,
            "objective": found.objective,
        },
        "validity": result.validity.to_dict(),
        "kmeans": result.kmeans,
        "profiles": result.profiles.counts(),
        "most_ambiguous": result.most_ambiguous(),
        "selection": result.selection and result.selection.to_dict(),
        "warnings": list(result.warnings),
    }
    return strict_json(content)


def notes(result: Clustering) -> list[str]:
    features, counts = result.features, result.profiles.counts()
    scaled = ", standardised" * result.settings["standardize"]
    notes = [f"Clustered{scaled}: {listed(result.columns)}."]
    if features.carried:
        carried = [f"{name} ({reason})" for name, reason in features.carried.items()]
        notes.append(f"Carried through, not clustered: {listed(carried)}.")
    if features.rows_with_gaps:
        gaps = listed([f"{name} ({count:,})" for name, count in features.gaps.items()])
        notes.append(f"Rows unassigned for gaps: {features.rows_with_gaps:,}, in {gaps}.")
    notes.append(f"Profiles: {', '.join(f'{n:,} {kind}' for kind, n in counts.items())}.")
    if result.kmeans["silhouette"] is not None:
        notes.append(
            f"k-means puts {result.kmeans['agreement']:.1%} of the rows in the same cluster; "
            f"its silhouette is {result.kmeans['silhouette']:.3f}, against "
            f"{result.kmeans['fcm_silhouette']:.3f} here."
        )
    return notes


def picture(result: Clustering) -> bytes:
    from fcmseg.report.sheet import Summary
    from fcmseg.report.table_picture import Partition, table_png

    row = result.profiles.most_ambiguous(1)[0]
    partition = Partition(
        samples=result.samples[result.some],
        memberships=result.memberships[result.features.complete.nonzero()[0][result.some]],
        centers=result.fit.model.centers,
        feature_names=result.columns,
        unit="standard deviations from the mean" * result.settings["standardize"],
        history=result.fit.history,
        selection=result.selection,
        ambiguous=result.memberships[row],
        ambiguous_row=result.features.table.row_numbers[row],
    )
    summary = Summary(
        title=str(result),
        names=[one["name"] for one in result.classes],
        codes=[one["code"] for one in result.classes],
        colors=[one["color"] for one in result.classes],
        sizes=[f"{one['size']:,} rows ({one['share']:.1%})" for one in result.classes],
        notes=notes(result),
        warnings=result.warnings,
    )
    return table_png(partition, summary)
