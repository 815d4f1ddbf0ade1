"""The audit of a run's written annotations. Its answers go in a file that training never reads.

Recall depends on the true concepts that nobody noticed, which are a tiny share of all pairs. So one question
covers many pairs: a random image, with all its likely concepts and a random few of the rest.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from xxhash import xxh3_64

from cdk_dask.annotations import Blockwise
from cdk_dask.answers.audit_figures import Judged, estimates, verdict
from cdk_dask.answers.journal import Journal
from cdk_dask.errors import InputError

AUDIT = "audit.jsonl"
FEWEST = 10  # images, before any figure is given
LIKELY = 12  # An image is shown with at least so many of its likeliest concepts.
UNLIKELY = 8  # So many of its other concepts are drawn to stand for the rest.
_BARE_EVERY = 3  # Images with no concept give at most one question in so many.
_JUDGED = [field.name for field in fields(Judged)]


@dataclass(frozen=True)
class Checklist:
    """One image's question. Each concept that is shown stands for `weights` of the image's concepts.

    The image was drawn from the group `stratum`, which holds `share` of the collection.
    """

    row: int
    stratum: str
    share: float
    columns: np.ndarray
    weights: np.ndarray


class AuditSample:
    """A seeded, random order of the images. `is_bare` marks those with no concept, assigned or tagged.

    They say nothing about precision. Where they are more than a third of the collection they are a stratum
    of their own, "bare", and give only every third question.
    """

    def __init__(self, is_bare: np.ndarray, seed: int) -> None:
        self._is_bare, self._seed = is_bare, seed
        self.order = np.random.default_rng(seed).permutation(len(is_bare))
        self._is_split = is_bare.mean() > 1 / _BARE_EVERY
        if self._is_split:
            bare = is_bare[self.order]
            turns = np.where(bare, np.cumsum(bare) * (_BARE_EVERY - 1), np.cumsum(~bare) + 0.5)
            self.order = self.order[np.argsort(turns, kind="stable")]

    def checklist(self, row: int, scores: np.ndarray, claimed: np.ndarray) -> Checklist:
        """The question about an image, whose `claimed` concepts are assigned or tagged."""
        bare, ranked = self._is_bare[row], np.lexsort((-scores, ~claimed))
        likely, rest = np.split(ranked, [max(LIKELY, int(claimed.sum()))])
        drawn = np.random.default_rng([self._seed, row]).permutation(rest)[:UNLIKELY]
        weights = np.r_[np.ones(len(likely)), np.full(len(drawn), len(rest) / max(len(drawn), 1))]
        stratum = ("bare" if bare else "annotated") if self._is_split else "all"
        share = float((self._is_bare == bare).mean()) if self._is_split else 1.0
        return Checklist(row, stratum, share, np.r_[likely, drawn], weights)


class Audit:
    """Other decisions get another sample, since a person may correct what an audit showed them.

    A line of the file holds all that its figures need, so earlier audits can still be shown.
    """

    def __init__(self, folder: Path, written: Blockwise, keys: np.ndarray, tagged: Any) -> None:
        """`keys` are those of the `written` images, and `tagged` says which concepts their tags name."""
        self._written, self._tagged, self._keys = written, sparse.csr_array(tagged), keys
        self._journal = Journal(folder / AUDIT, _is_entry)
        self._assigned = sparse.vstack(
            [sparse.csr_array(block.assigned) for block in written.blocks()], "csr"
        )
        self._results: dict[str, tuple[list[Any], dict[str, Any]]] = {}
        digest = xxh3_64("\n".join(written.concepts).encode() + keys.tobytes())
        for cells in (self._assigned, self._tagged):
            digest.update(np.sort(np.ravel_multi_index(cells.nonzero(), cells.shape)).astype("<i8").data)
        self._ids: Sequence[str] | None = None
        if began := {entry["version"] for entry in self._journal.read() if "key" not in entry}:
            ids = written.ids_at(slice(0, len(written)))
            if (old := self._digest_of_format_2(ids)).hexdigest() in began:
                digest, self._ids = old, ids
        self.version = digest.hexdigest()
        self._sample = AuditSample((self._assigned + self._tagged).sum(axis=1) == 0, digest.intdigest())

    def next_row(self, held: int | None = None, taken: Collection[int | None] = ()) -> int | None:
        """The row that is `held`, until it is done. Else the sample's first that is not done or `taken`."""
        done = self._audits().get(self.version, {})
        if held is not None and self._picture(held) not in done:
            return held
        return next(
            (int(r) for r in self._sample.order if r not in taken and self._picture(r) not in done), None
        )

    def is_done(self, row: int) -> bool:
        return self._picture(row) in self._audits().get(self.version, {})

    def question(self, row: int) -> dict[str, Any]:
        """In alphabetical order, so that nothing hints at what the model or the tags say."""
        return {"id": self._id(row), "concepts": sorted(self._names(self._checklist(row)), key=str.casefold)}

    def results(self) -> dict[str, Any]:
        """This audit's `result` so far, and those of `earlier` ones, the latest first."""
        audits = self._audits()
        done = audits.pop(self.version, {})
        earlier = [self._result(version, list(entries.values())) for version, entries in audits.items()]
        return {
            "result": self._result(self.version, list(done.values()), is_whole=len(done) == len(self._keys)),
            "earlier": [result for result in reversed(earlier) if result["figures"]],
        }

    def answer(self, row: int, present: Sequence[str] | None) -> None:
        """Record which of the concepts shown are `present`. None says that the person could not tell."""
        entry = self._entry(row, "skipped")
        if present is not None:
            names = self._names(checklist := self._checklist(row))
            if unknown := set(present) - set(names):
                raise InputError(f"The check did not ask about {min(unknown)!r} in {entry['id']!r}.")
            judged = Judged(
                stratum=checklist.stratum,
                share=checklist.share,
                weights=checklist.weights.tolist(),
                assigned=self._assigned[[row]].toarray()[0, checklist.columns].tolist(),
                tagged=self._tagged[[row]].toarray()[0, checklist.columns].tolist(),
                present=[name in present for name in names],
            )
            entry |= {"state": "judged", "concepts": names, **asdict(judged)}
        self._journal.append(entry)

    def withdraw(self, row: int) -> None:
        self._journal.append(self._entry(row, "withdrawn"))

    def _picture(self, row: int) -> str:
        """A picture goes by its key, but by its id in an audit that began in format 2."""
        return f"{self._keys[row]:016x}" if self._ids is None else self._ids[row]

    def _id(self, row: int) -> str:
        return self._written.ids_at(slice(row, row + 1))[0]

    def _entry(self, row: int, state: str) -> dict[str, Any]:
        return {"version": self.version, "id": self._id(row), "key": self._picture(row), "state": state}

    def _checklist(self, row: int) -> Checklist:
        [image] = self._written[row : row + 1].blocks()
        return self._sample.checklist(
            row, image.scores[0], image.assigned[0] | self._tagged[[row]].toarray()[0]
        )

    def _names(self, checklist: Checklist) -> list[str]:
        return [self._written.concepts[column] for column in checklist.columns]

    def _audits(self) -> dict[str, dict[str, dict[str, Any]]]:
        """The entries that stand, by version and then by image."""
        audits: dict[str, dict[str, dict[str, Any]]] = {}
        for entry in self._journal.read():
            entries = audits.setdefault(entry["version"], {})
            entries.pop(picture := entry.get("key", entry["id"]), None)
            if entry["state"] != "withdrawn":
                entries[picture] = entry
        return audits

    def _result(self, version: str, entries: list[dict[str, Any]], is_whole: bool = False) -> dict[str, Any]:
        """Kept while the entries are the same, since the bootstrap takes a while."""
        if self._results.get(version, [None])[0] != entries:
            images = [
                Judged(*(each[name] for name in _JUDGED)) for each in entries if each["state"] == "judged"
            ]
            figures = estimates(images) if is_whole or len(images) >= FEWEST else {}
            self._results[version] = entries, {
                "images": len(images),
                "skipped": len(entries) - len(images),
                "time": max((entry["time"] for entry in entries), default=None),
                "figures": {name: asdict(estimate) for name, estimate in figures.items()},
                "verdict": verdict(figures) if figures else None,
            }  # fmt: skip
        return self._results[version][1]

    def _digest_of_format_2(self, ids: Sequence[str]) -> Any:
        written, digest = self._written, xxh3_64("\n".join([*ids, *self._written.concepts]).encode())
        for block in written.blocks():
            digest.update(np.ascontiguousarray(block.scores).data)
        for cells in (self._assigned, self._tagged):
            for rows in written.row_blocks():
                digest.update(cells[rows].toarray().data)
        return digest


def _is_entry(value: Any) -> bool:
    match value:
        case {"version": str(), "id": str(), "time": str(), "state": state}:
            return state in ("skipped", "withdrawn") or value.keys() >= set(_JUDGED)
    return False
