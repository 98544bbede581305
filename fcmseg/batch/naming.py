"""Giving each case a name that no other has in the output folder, in this run or any other."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from fcmseg.batch.cases import Case, absolute
from fcmseg.batch.freshness import has_same_inputs
from fcmseg.batch.records import Folder, Record, read_stored, store
from fcmseg.errors import OutputExistsError


class Names:
    """Who holds each name. Use it under the folder's lock, if it is to be saved."""

    def __init__(self, folder: Folder, records: Mapping[str, Record]) -> None:
        self._output = folder.path
        self._path = folder.state / "names.json"
        self._records = records
        # By the stem in lower case, since some file systems do not tell cases apart.
        self._holders: dict[str, Any] = (read_stored(self._path) or {}).get("names", {})

    def given_to(self, cases: Sequence[Case]) -> list[Case]:
        """A case keeps the name that it had. Namesakes take on their folders' names."""
        known = {holder["identity"]: holder["id"] for holder in self._holders.values()}
        present = {case.identity for case in cases}
        depths = _depths(cases)
        named = []
        for case in cases:
            if case.identity in known:
                chosen = replace(case, id=known[case.identity])
            else:
                choices = _choices(case, depths[_key(case)])
                chosen = next(choice for choice in choices if self._may_take(choice, present))
            self._holders[_key(chosen)] = {
                "id": chosen.id,
                "identity": case.identity,
                "images": list(map(str, case.images)),
                "output": str(self._output),
            }
            named.append(chosen)
        return named

    def save(self) -> None:
        store(self._path, {"names": self._holders})

    def _may_take(self, case: Case, present: set[str]) -> bool:
        holder = self._holders.get(_key(case))
        if holder is None:
            return True
        if holder["identity"] in present:
            return False
        before = list(map(Path, holder["images"]))
        # Where they would be, had they been copied or moved along with the output folder.
        along = [absolute(self._output / os.path.relpath(p, holder["output"])) for p in before]
        if _places(case.images) in (_places(before), _places(along)):
            return True
        record = self._records.get(case.stem)
        if record is None or any(path.exists() for path in before):
            return False
        # Its images were moved here. Other images, even of the same name, are someone else's.
        return record.result is None or has_same_inputs(case, record, read=True)


def _key(case: Case) -> str:
    return case.stem.casefold()


def _places(paths: Sequence[Path]) -> list[Path]:
    return [path.parent.resolve() / path.name for path in paths]


def _folders(case: Case) -> tuple[str, ...]:
    if case.origin and case.listed_as is not None:
        return (*case.origin.parent.parts[1:], case.origin.stem)
    return case.images[0].parent.parts[1:]


def _depths(cases: Sequence[Case]) -> dict[str, int]:
    """For each name, how many folders it takes to tell its bearers apart."""
    namesakes = defaultdict(set)
    for case in cases:
        namesakes[_key(case)].add(_folders(case)[::-1])
    return {
        key: next(n for n in count() if len({path[:n] for path in paths}) == len(paths))
        for key, paths in namesakes.items()
    }


def _choices(case: Case, depth: int) -> Iterator[Case]:
    folders = _folders(case)
    for length in range(min(depth, len(folders)), len(folders) + 1):
        yield replace(case, id="_".join([*folders[len(folders) - length :], case.id]))
        if case.bids_folder:
            raise OutputExistsError(
                f"the output folder holds another scan's results as {case.id}; choose another."
            )
    for number in count(2):
        yield replace(case, id=f"{case.id}_{number}")
