"""People's answers to "does this picture show this concept?". The model is the one place that holds them."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cdk_dask.collection.collection import Collection
from cdk_dask.collection.keys import locate
from cdk_dask.matching import ConceptTree
from cdk_dask.store import Folder, fingerprint, load, save

log = logging.getLogger("cdk_dask")


class Answer(NamedTuple):
    """`key` is the picture's permanent key, or 0 while only its name is known.

    `id` and `fingerprint` are as it was last seen. `present` is None where an earlier answer is withdrawn.
    It was `asked` if we chose the question, and picked otherwise. An answer from a table has no `time`.
    """

    id: str
    key: int
    concept: str
    present: bool | None
    fingerprint: int = 0
    asked: bool = False
    time: str = ""


class Renaming(NamedTuple):
    """The answers so far about the concept `old` are about `new`."""

    old: str
    new: str


_STORED = dict(zip(Answer._fields, (object, np.uint64, object, bool, np.uint64, bool, object), strict=True))


class Answers:
    """In the order in which they were given. Of two about one picture and concept, the later counts.

    There is a receipt for each line of a log or row of a table that was taken in, so that none counts twice.
    """

    def __init__(self, answers: Iterable[Answer | Renaming] = (), receipts: Iterable[str] = ()) -> None:
        latest: dict[tuple[int | str, str], Answer] = {}
        for each in answers:
            if isinstance(each, Renaming):
                renamed = (
                    a._replace(concept=each.new) if a.concept == each.old else a for a in latest.values()
                )
                latest = {(a.key or a.id, a.concept): a for a in renamed}
                continue
            earlier = latest.pop(pair := (each.key or each.id, each.concept), None)
            if each.present is not None:  # A question stays ours, however often it is answered.
                latest[pair] = each._replace(asked=True) if earlier and earlier.asked else each
        self.all, self.receipts = list(latest.values()), frozenset(receipts)

    @classmethod
    def load(cls, folder: Folder) -> Answers:
        names = folder.names()  # Format 2 lacks the last fields, and the receipts.
        fields = (load(folder / name).tolist() for name in _STORED if name in names)
        return cls(map(Answer, *fields), load(folder / "receipts").tolist() if "receipts" in names else ())

    def save(self, folder: Folder) -> None:
        for name, dtype in _STORED.items():
            save(folder / name, np.array([getattr(each, name) for each in self.all], dtype))
        save(folder / "receipts", np.array(sorted(self.receipts), object))

    def digest(self) -> str:
        return fingerprint(self.all, sorted(self.receipts))

    def matrix(self, keys: np.ndarray, concepts: Sequence[str]) -> sparse.csr_array:
        """Images x concepts: +1 where it is there, and -1 where it is not.

        Outside a collection, an image's key is its fingerprint.
        """
        columns = {name: column for column, name in enumerate(concepts)}
        wanted = np.array([(each.key, each.fingerprint) for each in self.all if each.key], np.uint64)
        found = np.flatnonzero(np.isin(keys, wanted))
        rows = dict(zip(keys[found].tolist(), found.tolist(), strict=True))
        signs = {
            (row, columns[each.concept]): 1 if each.present else -1
            for each in self.all
            if each.concept in columns and (row := rows.get(each.key, rows.get(each.fingerprint))) is not None
        }
        cells = np.array(list(signs), int).reshape(-1, 2).T
        return sparse.csr_array((list(signs.values()), tuple(cells)), (len(keys), len(concepts)), np.int8)

    def rows_in(self, source: Collection) -> np.ndarray:
        keys, rows = np.array([each.key for each in self.all], np.uint64), source.rows
        return np.concatenate([b.start + np.flatnonzero(np.isin(rows.keys[b], keys)) for b in rows.blocks])

    def implied(self, tree: ConceptTree, concepts: Sequence[str]) -> Answers:
        """With what follows in the `tree` of these `concepts`. Where two disagree, the later counts.

        A Yes holds for the parents, and is a No for the rivals in a group. A No holds for the children.
        Only one of the two possible answers gets there, so what follows counts as picked.
        """
        if tree.is_flat:
            return self
        columns, rivals = {name: column for column, name in enumerate(concepts)}, cache(tree.rivals)
        found: dict[tuple[int | str, str], Answer] = {}
        for each in self.all:
            found[each.key or each.id, each.concept] = each
            if (column := columns.get(each.concept)) is not None:
                yes, no = (
                    (tree.ancestors(column), rivals(column))
                    if each.present
                    else ([], tree.descendants(column))
                )
                for other, present in (*zip(yes, repeat(True)), *zip(no, repeat(False))):
                    pair = each.key or each.id, concepts[other]
                    if pair not in found or found[pair].present != present:
                        found[pair] = each._replace(concept=concepts[other], present=present, asked=False)
        return Answers(found.values())

    def followed_by(self, source: Collection, news: Sequence[Answer | Renaming]) -> Answers:
        """These answers and then the `news`. One that has only a name is about that image of `source`."""
        return Answers(self._with_keys(source, news))

    def updated(
        self, source: Collection, news: Sequence[Answer | Renaming], receipts: Iterable[str]
    ) -> Answers:
        """As `followed_by`, and each under the name that its picture now has in `source`."""
        given = self._with_keys(source, news)
        pictures = {each.key: each for each in reversed(given) if isinstance(each, Answer) and each.key}
        seen = _last_seen(source, list(pictures.values()))
        followed = (
            each._replace(**seen.get(each.key, {})) if isinstance(each, Answer) else each for each in given
        )
        answers, here = Answers(followed, receipts), {now["key"] for now in seen.values()}
        if gone := [each.id for each in answers.all if each.key not in here]:
            message = "%s answers are about images that %s lacks, such as %r. They are kept, and not used"
            log.warning(message, f"{len(gone):,}", source.store, gone[0])
        return answers

    def _with_keys(self, source: Collection, news: Sequence[Answer | Renaming]) -> list[Answer | Renaming]:
        def keyed(each: Any) -> Any:
            return (
                each._replace(key=keys.get(each.id, 0)) if isinstance(each, Answer) and not each.key else each
            )

        keys = {each.id: each.key for each in self.all if each.key}  # A picture that has left keeps its name.
        given = [*map(keyed, self.all), *news]
        keys |= _keys_of(source, {each.id for each in given if isinstance(each, Answer) and not each.key})
        return list(map(keyed, given))


def _keys_of(source: Collection, names: set[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for block in source.rows.blocks if names else ():
        pairs = zip(source.rows.ids_at(block), source.rows.keys[block].tolist(), strict=True)
        found |= {name: key for name, key in pairs if name in names}
    return found


def _last_seen(source: Collection, pictures: Sequence[Answer]) -> dict[int, dict[str, Any]]:
    """By their keys, how `source` knows those of the `pictures` that it has."""
    keys, ids = [each.key for each in pictures], [each.id for each in pictures]
    rows = (
        locate(source, keys, ids, [each.fingerprint or each.key for each in pictures])
        if keys
        else np.arange(0)
    )
    old, rows, table = compress(keys, rows >= 0), rows[rows >= 0], source.rows
    now = zip(old, table.ids_at(rows), table.keys_at(rows), table.fingerprints_at(rows), strict=True)
    return {old: {"id": id, "key": int(key), "fingerprint": int(digest)} for old, id, key, digest in now}
