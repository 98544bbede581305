"""How a cohort was segmented, in words that can start a paper's methods section."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fcmseg.report.cohort_measures import Entry

_PER_CASE = ("job", "version", "mask", "reference", "volume")  # told in words, or left to the case


def methods(entries: Sequence[Entry]) -> list[str]:
    """A paragraph for each way in which cases were segmented."""
    groups = defaultdict(list)
    for entry in entries:
        if entry.result:
            settings = entry.settings
            groups[settings["job"], settings["version"], _options(settings)].append(entry)
    return [_paragraph(group, *key) for key, group in groups.items()]


def _paragraph(entries: list[Entry], job: str, version: str, options: str) -> str:
    results = [entry.result for entry in entries if entry.result]
    subject = "One case was" if len(entries) == 1 else f"{len(entries):,} cases were"
    masked, scored = (sum(name in e.settings for e in entries) for name in ("mask", "reference"))
    sentences = [
        f"{subject} segmented by fuzzy c-means with fcmseg {version} (fcmseg batch {job}).",
        *(_brain if job == "brain" else _segment)(entries[0].settings, results),
        f"A mask was given for {_part(masked, entries)}." if masked else "",
        f"Reference labels were given for {_part(scored, entries)}." if scored else "",
        f"Settings: {options}; all others were at their defaults.",
    ]
    return " ".join(filter(None, sentences))


def _brain(settings: Mapping[str, Any], results: list[Mapping[str, Any]]) -> list[str]:
    contrasts = _listed(" + ".join(result["contrast"]).upper() for result in results)
    heads = sum(bool(result["whole_head"]) for result in results)
    return [
        f"The classes were {_listed(_names(results))}, from {contrasts} images.",
        f"The skull was removed automatically in {_part(heads, results)}." if heads else "",
        "Noise was measured, and reduced by an edge-preserving filter."
        * settings.get("smoothing", True),
        "A smooth bias field was removed where there was evidence of one."
        * settings.get("bias", True),
        "Volumes are the sums of each tissue's partial-volume fractions.",
    ]


def _segment(settings: Mapping[str, Any], results: list[Mapping[str, Any]]) -> list[str]:
    counts = sorted({len(result["classes"]) for result in results})
    span = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    if "model" in settings:
        return [f"A saved model with {span} classes labelled them."]
    if "train" in settings:
        return [f"Their {span} classes were learnt from training labels."]
    return [
        f"Each was clustered on its own into {span} classes, so a class's number need not mean "
        "the same in two cases."
    ]


def _names(results: list[Mapping[str, Any]]) -> list[str]:
    names = (one["name"] for result in results for one in result["classes"])
    return [name if name.isupper() else name.lower() for name in names]


def _options(settings: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        return ",".join(map(text, value)) if isinstance(value, list) else str(value)

    chosen = sorted(name for name in settings if name not in _PER_CASE)
    return ", ".join(f"{name} = {text(settings[name])}" for name in chosen)


def _part(count: int, whole: Sequence[object]) -> str:
    return "every case" if count == len(whole) else f"{count:,} of them"


def _listed(words: Iterable[str]) -> str:
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last
