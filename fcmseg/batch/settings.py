"""What is done to every case, in a form that records can hold and compare."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import fcmseg
from fcmseg.batch.cases import Case
from fcmseg.errors import OptionError

if TYPE_CHECKING:
    from fcmseg.jobs.result import Segmentation

_FUNCTIONS = {"brain": "segment_brain", "segment": "segment"}
_SAVING = ("format", "uncertainty", "float32")


@dataclass(frozen=True)
class Settings:
    job: str
    options: dict[str, Any]

    @classmethod
    def checked(cls, job: str, options: Mapping[str, Any]) -> Settings:
        if job not in _FUNCTIONS:
            raise OptionError(f"a batch's job is brain or segment, not {job!r}.")
        given = {name: value for name, value in options.items() if value is not None}
        plain = json.loads(json.dumps(given, default=_plain))
        if contrast := plain.get("contrast"):
            names = contrast.split(",") if isinstance(contrast, str) else contrast
            plain["contrast"] = [name.strip().lower() for name in names]
        return cls(job, plain)

    @property
    def saving(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name in _SAVING}

    @property
    def contrasts(self) -> list[str]:
        """Those to take from a BIDS dataset."""
        usual = ["t1", "flair"] if self.options.get("lesions") else ["t1"]
        return self.options.get("contrast") or usual

    def of(self, case: Case) -> dict[str, Any]:
        """All that decides a case's results, besides the content of its files."""
        with_files = self._options(case) | dict.fromkeys(sorted(case.files), True)
        return {"job": self.job, "version": fcmseg.__version__, **with_files}

    def segment(self, case: Case) -> Segmentation:
        function = getattr(fcmseg, _FUNCTIONS[self.job])
        options = {
            name: value for name, value in self._options(case).items() if name not in _SAVING
        }
        keywords = {**options, **case.files}
        if unknown := sorted(keywords.keys() - inspect.signature(function).parameters.keys()):
            raise OptionError(f"{unknown[0]} is not an option of fcmseg.{function.__name__}.")
        return function(list(case.images), **keywords)

    def _options(self, case: Case) -> dict[str, Any]:
        own = {k: v for k, v in case.options.items() if k != "contrast" or self.job == "brain"}
        return self.options | own


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise OptionError(f"a batch cannot record a {type(value).__name__}; give plain values.")
    return value.tolist()
