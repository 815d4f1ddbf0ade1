"""People's answers to "does this image show this concept?". A model keeps them through every retraining."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from posixpath import basename
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cdk_dask.answers.tables import Correction
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.views import id_digests
from cdk_dask.store import Folder, fingerprint, load, save

log = logging.getLogger("cdk_dask")


class Answer(NamedTuple):
    """`key` stands for the image's id and features when it was last seen, and is 0 if it never was."""

    id: str
    key: int
    concept: str
    present: bool


class Answers:
    """In the order in which they were given. Of two about one image and concept, the later counts."""

    def __init__(self, answers: Iterable[Answer] = ()) -> None:
        self.all = list({(each.key or each.id, each.concept): each for each in answers}.values())

    @classmethod
    def load(cls, folder: Folder) -> Answers:
        return cls(map(Answer, *(load(folder / name).tolist() for name in Answer._fields)))

    def save(self, folder: Folder) -> None:
        for name, dtype in zip(Answer._fields, (object, np.uint64, object, bool), strict=True):
            save(folder / name, np.array([getattr(each, name) for each in self.all], dtype))

    def digest(self) -> str:
        return fingerprint(sorted(self.all))

    def matrix(self, keys: np.ndarray, concepts: Sequence[str]) -> sparse.csr_array:
        """Images x concepts: +1 where it is there, and -1 where it is not."""
        columns = {name: column for column, name in enumerate(concepts)}
        rows = _rows_by(keys, [each.key for each in self.all])
        used = [each for each in self.all if each.key in rows and each.concept in columns]
        places = np.array([(rows[each.key], columns[each.concept]) for each in used], int).reshape(-1, 2)
        signs = np.array([1 if each.present else -1 for each in used], np.int8)
        return sparse.csr_array((signs, tuple(places.T)), shape=(len(keys), len(concepts)))

    def updated(self, source: Collection, corrections: Sequence[Correction]) -> Answers:
        """These answers, following their images to where they now are in `source`, and then the new ones."""
        if not (self.all or corrections):
            return self
        ids, keys = self._candidates(source, {each.id for each in corrections})
        row_of = {name: row for row, name in enumerate(ids)}
        answers = {(each.key or each.id, each.concept): each for each in self._followed(ids, keys, row_of)}
        for image, concept, present in corrections:
            key = int(keys[row_of[image]]) if image in row_of else 0
            earlier = answers.pop((key or image, concept), None)
            if present is not None:
                answers[key or image, concept] = Answer(image, key, concept, present)
            elif earlier:
                log.info("The answer about %r and %r is withdrawn", image, concept)
        if gone := [each.id for each in answers.values() if each.id not in row_of]:
            message = "%s answers are about images that %s lacks, such as %r. They are kept, and not used"
            log.warning(message, f"{len(gone):,}", source.store, gone[0])
        return Answers(answers.values())

    def _candidates(self, source: Collection, named: set[str]) -> tuple[list[str], np.ndarray]:
        """The ids and keys of the images that are `named`, or that an answer could be about."""
        known = [each.id for each in self.all]
        keys, names = np.array([each.key for each in self.all], np.uint64), id_digests([*known, *named])
        features, found = keys - names[: len(known)], []
        for block in source.rows.blocks:
            own, digests = source.rows.keys[block], id_digests(source.rows.ids_at(block))
            meant = np.isin(own, keys) | np.isin(digests, names) | np.isin(own - digests, features)
            found.append(block.start + np.flatnonzero(meant))
        return source.rows.ids_at(rows := np.concatenate(found)), source.rows.keys_at(rows)

    def _followed(self, ids: list[str], keys: np.ndarray, row_of: dict[str, int]) -> list[Answer]:
        """An image is known by id and features; else by its features (among copies, and name); else by id."""
        rows = _rows_by(keys, [each.key for each in self.all])
        if lost := [each for each in self.all if each.key not in rows]:
            were = np.array([each.key for each in lost], np.uint64) - id_digests([each.id for each in lost])
            copies = defaultdict(list)
            for row, digest in enumerate((keys - id_digests(ids)).tolist()):
                copies[digest].append(row)
            for each, digest in zip(lost, were.tolist(), strict=True):
                named = [row for row in copies[digest] if basename(ids[row]) == basename(each.id)]
                if len(fits := named or copies[digest]) == 1:
                    rows[each.key] = fits[0]
        found = [(each, rows.get(each.key, row_of.get(each.id))) for each in self.all]
        return [
            each if row is None else each._replace(id=ids[row], key=int(keys[row])) for each, row in found
        ]


def _rows_by(keys: np.ndarray, wanted: Sequence[int]) -> dict[int, int]:
    rows = np.flatnonzero(np.isin(keys, np.array(wanted, np.uint64)))
    return dict(zip(keys[rows].tolist(), rows.tolist(), strict=True))
