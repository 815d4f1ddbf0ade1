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
from xxhash import xxh3_64

from cdk_dask.annotations import Annotations
from cdk_dask.answers.audit_figures import Judged, estimates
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
    """A seeded, random order of the images. All three arrays are images x concepts.

    Images with no concept, assigned or tagged, say nothing about precision. Where they are more than a third
    of the collection they are a stratum of their own, "bare", and give only every third question.
    """

    def __init__(self, scores: np.ndarray, assigned: np.ndarray, tagged: np.ndarray, seed: int) -> None:
        self._scores, self._assigned, self._tagged, self._seed = scores, assigned, tagged, seed
        order = np.random.default_rng(seed).permutation(len(scores))
        bare = ~np.asarray((assigned | tagged).any(axis=1))[order]
        self._is_split = bare.mean() > 1 / _BARE_EVERY
        if self._is_split:
            turns = np.where(bare, np.cumsum(bare) * (_BARE_EVERY - 1), np.cumsum(~bare) + 0.5)
            sequence = np.argsort(turns, kind="stable")
            order, bare = order[sequence], bare[sequence]
        self.order, self._bare = order, bare

    def checklist(self, place: int) -> Checklist:
        """The question about the image at this place in `order`."""
        row, bare = int(self.order[place]), self._bare[place]
        claimed = self._assigned[row] | self._tagged[row]
        ranked = np.lexsort((-self._scores[row], ~claimed))
        likely, rest = np.split(ranked, [max(LIKELY, int(claimed.sum()))])
        drawn = np.random.default_rng([self._seed, row]).permutation(rest)[:UNLIKELY]
        weights = np.r_[np.ones(len(likely)), np.full(len(drawn), len(rest) / max(len(drawn), 1))]
        stratum = ("bare" if bare else "annotated") if self._is_split else "all"
        share = float((self._bare == bare).mean()) if self._is_split else 1.0
        return Checklist(row, stratum, share, np.r_[likely, drawn], weights)


class Audit:
    """Other annotations get another sample, since a person may correct what an audit showed them.

    A line of the file holds all that its figures need, so earlier audits can still be shown.
    """

    def __init__(self, folder: Path, written: Annotations, keys: np.ndarray, tagged: np.ndarray) -> None:
        """`keys` are those of the `written` images, and `tagged` says which concepts their tags name."""
        self._written, self._tagged = written, tagged
        self._journal = Journal(folder / AUDIT, _is_entry)
        # A picture goes by its key, but by its id in an audit that began in format 2.
        for self._pictures in (list(written.ids), [f"{key:016x}" for key in keys.tolist()]):
            digest = xxh3_64("\n".join([*self._pictures, *written.concepts]).encode())
            for array in (written.scores, written.assigned, tagged):
                digest.update(np.ascontiguousarray(array).data)
            self._version = digest.hexdigest()
            if self._version in self._audits():
                break
        self._sample = AuditSample(written.scores, written.assigned, tagged, digest.intdigest())

    def state(self) -> dict[str, Any]:
        """The next question, this audit's result so far, and the results of earlier ones."""
        audits = self._audits()
        done, pictures = audits.pop(self._version, {}), self._pictures
        place = next((at for at, row in enumerate(self._sample.order) if pictures[row] not in done), None)
        earlier = [_result(entries.values()) for entries in audits.values()]
        return {
            "version": self._version,
            "question": None if place is None else self._question(self._sample.checklist(place)),
            "last": self._written.ids[pictures.index(next(reversed(done)))] if done else None,
            "result": _result(done.values(), is_whole=place is None),
            "earlier": [result for result in reversed(earlier) if result["figures"]],
        }

    def answer(self, version: str, row: int, present: Sequence[str] | None) -> None:
        """Record which of the concepts shown are `present`. None says that the person could not tell."""
        if version != self._version:
            raise InputError("The annotations have changed, so a new check has begun.")
        entry = self._entry(row, "skipped")
        if present is not None:
            checklist = self._sample.checklist(int(np.argmax(self._sample.order == row)))
            names = self._names(checklist)
            if unknown := set(present) - set(names):
                raise InputError(f"The check did not ask about {min(unknown)!r} in {entry['id']!r}.")
            judged = Judged(
                stratum=checklist.stratum,
                share=checklist.share,
                weights=checklist.weights.tolist(),
                assigned=self._written.assigned[checklist.row, checklist.columns].tolist(),
                tagged=self._tagged[checklist.row, checklist.columns].tolist(),
                present=[name in present for name in names],
            )
            entry |= {"state": "judged", "concepts": names, **asdict(judged)}
        self._journal.append(entry)

    def withdraw(self, row: int) -> None:
        self._journal.append(self._entry(row, "withdrawn"))

    def _entry(self, row: int, state: str) -> dict[str, Any]:
        return {
            "version": self._version,
            "id": self._written.ids[row],
            "key": self._pictures[row],
            "state": state,
        }

    def _audits(self) -> dict[str, dict[str, dict[str, Any]]]:
        """The entries that stand, by version and then by image."""
        audits: dict[str, dict[str, dict[str, Any]]] = {}
        for entry in self._journal.read():
            entries = audits.setdefault(entry["version"], {})
            entries.pop(picture := entry.get("key", entry["id"]), None)
            if entry["state"] != "withdrawn":
                entries[picture] = entry
        return audits

    def _question(self, checklist: Checklist) -> dict[str, Any]:
        """In alphabetical order, so that nothing hints at what the model or the tags say."""
        return {
            "id": self._written.ids[checklist.row],
            "concepts": sorted(self._names(checklist), key=str.casefold),
        }

    def _names(self, checklist: Checklist) -> list[str]:
        return [self._written.concepts[column] for column in checklist.columns]


def _result(entries: Collection[dict[str, Any]], is_whole: bool = False) -> dict[str, Any]:
    images = [Judged(*(entry[name] for name in _JUDGED)) for entry in entries if entry["state"] == "judged"]
    figures = estimates(images) if is_whole or len(images) >= FEWEST else {}
    return {
        "images": len(images),
        "skipped": len(entries) - len(images),
        "time": max((entry["time"] for entry in entries), default=None),
        "figures": {name: asdict(estimate) for name, estimate in figures.items()},
    }


def _is_entry(value: Any) -> bool:
    match value:
        case {"version": str(), "id": str(), "time": str(), "state": state}:
            return state in ("skipped", "withdrawn") or value.keys() >= set(_JUDGED)
    return False
