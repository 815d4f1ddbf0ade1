"""The audit of a run's written annotations. Its answers go in a file that training never reads."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64

from cdk_dask.answers.audit_figures import Judged, estimates
from cdk_dask.answers.audit_sample import AuditSample, Checklist
from cdk_dask.answers.journal import Journal
from cdk_dask.app.session import Session
from cdk_dask.errors import InputError

AUDIT = "audit.jsonl"
FEWEST = 10  # images, before any figure is given
_JUDGED = [field.name for field in fields(Judged)]


class Audit:
    """Other annotations get another sample, since a person may correct what an audit showed them.

    A line of the file holds all that its figures need, so earlier audits can still be shown.
    """

    def __init__(self, folder: Path, session: Session) -> None:
        self._session, written = session, session.written
        self._tagged = session.matches.toarray()
        digest = xxh3_64("\n".join([*written.ids, *written.concepts]).encode())
        for array in (written.scores, written.assigned, self._tagged):
            digest.update(np.ascontiguousarray(array).data)
        self._version = digest.hexdigest()
        self._sample = AuditSample(written.scores, written.assigned, self._tagged, digest.intdigest())
        self._journal = Journal(folder / AUDIT, _is_entry)

    def state(self) -> dict[str, Any]:
        """The next question, this audit's result so far, and the results of earlier ones."""
        audits = self._audits()
        done, ids = audits.pop(self._version, {}), self._session.ids
        place = next((at for at, row in enumerate(self._sample.order) if ids[row] not in done), None)
        earlier = [_result(entries.values()) for entries in audits.values()]
        return {
            "version": self._version,
            "question": None if place is None else self._question(self._sample.checklist(place)),
            "last": next(reversed(done), None),
            "result": _result(done.values(), is_whole=place is None),
            "earlier": [result for result in reversed(earlier) if result["figures"]],
        }

    def answer(self, version: str, image: str, present: Sequence[str] | None) -> None:
        """Record which of the concepts shown are `present`. None says that the person could not tell."""
        if version != self._version:
            raise InputError("The annotations have changed, so a new check has begun.")
        entry: dict[str, Any] = {"version": version, "id": image, "state": "skipped"}
        if present is not None:
            checklist = self._sample.checklist(int(np.argmax(self._sample.order == self._session.row(image))))
            names = self._names(checklist)
            if unknown := set(present) - set(names):
                raise InputError(f"The check did not ask about {min(unknown)!r} in {image!r}.")
            judged = Judged(
                stratum=checklist.stratum,
                share=checklist.share,
                weights=checklist.weights.tolist(),
                assigned=self._session.written.assigned[checklist.row, checklist.columns].tolist(),
                tagged=self._tagged[checklist.row, checklist.columns].tolist(),
                present=[name in present for name in names],
            )
            entry |= {"state": "judged", "concepts": names, **asdict(judged)}
        self._journal.append(entry)

    def withdraw(self, image: str) -> None:
        self._journal.append({"version": self._version, "id": image, "state": "withdrawn"})

    def _audits(self) -> dict[str, dict[str, dict[str, Any]]]:
        """The entries that stand, by version and then by image."""
        audits: dict[str, dict[str, dict[str, Any]]] = {}
        for entry in self._journal.read():
            entries = audits.setdefault(entry["version"], {})
            entries.pop(entry["id"], None)
            if entry["state"] != "withdrawn":
                entries[entry["id"]] = entry
        return audits

    def _question(self, checklist: Checklist) -> dict[str, Any]:
        """In alphabetical order, so that nothing hints at what the model or the tags say."""
        return {
            "id": self._session.ids[checklist.row],
            "concepts": sorted(self._names(checklist), key=str.casefold),
        }

    def _names(self, checklist: Checklist) -> list[str]:
        return [self._session.concepts[column] for column in checklist.columns]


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
