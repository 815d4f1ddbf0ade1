"""The result of annotating: each image's score for each concept, and the concepts assigned."""

from __future__ import annotations

import difflib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from cdk_dask.display import as_html
from cdk_dask.errors import InputError
from cdk_dask.progress import tracked

if TYPE_CHECKING:
    import dask.array as da
    import pandas as pd

# Annotation tables: a column a concept, and what stands between the assigned concepts in a CSV cell.
SCORE_PREFIX = "score:"
SEPARATOR = ";"
KEPT_COLUMNS = ("scored", "scores")  # in place of those, the concepts whose scores were kept, and the scores
NOT_KEPT = np.finfo(np.float32).min  # stands for the other scores in a dense block, and so ranks last
BLOCK_CELLS = 2**22  # images x concepts that are worked on at a time
_MOST_ROWS = 2**16


def listed_name(concept: str) -> str:
    """A concept as a CSV cell's list spells it."""
    return concept.replace(SEPARATOR, ",")


def concept_column(concepts: Sequence[str], name: str) -> int:
    if name not in concepts:
        near = difflib.get_close_matches(str(name), concepts, 20, 0)
        more = f" and {len(concepts) - len(near):,} more" if len(concepts) > len(near) else ""
        raise InputError(f"{name!r} is not one of the concepts: {', '.join(near)}{more}.")
    return list(concepts).index(name)


def block_rows(concepts: int, cells: int | None = None) -> int:
    """The images in a block of at most so many `cells`. A power of two, so that blocks of all kinds nest."""
    return min(_MOST_ROWS, 1 << max(((cells or BLOCK_CELLS) // max(concepts, 1)).bit_length() - 1, 0))


def regrouped(parts: Iterable[Annotations], cells: int | None = None) -> Iterator[Annotations]:
    """The same images in whole blocks, and then the rest, which may be none."""
    held: list[Annotations] = []
    for part in parts:
        rows = block_rows(len(part.concepts), cells)
        while (room := rows - sum(map(len, held))) <= len(part):
            yield Annotations.stack([*held, part[:room]])
            held, part = [], part[room:]
        held = [*filter(len, held), part]
    yield Annotations.stack(held)


class Blockwise(ABC):
    """Annotations that are read a range of images at a time, from memory or from a file."""

    concepts: Sequence[str]
    visual_only: int

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: slice) -> Annotations: ...

    @abstractmethod
    def ids_at(self, rows: slice) -> Sequence[str]: ...

    @abstractmethod
    def column(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Every image's score and decision for one concept."""

    def scores_of(self, column: int) -> np.ndarray:
        return self.column(column)[0]

    def row_blocks(self) -> list[slice]:
        rows = block_rows(len(self.concepts))
        return [slice(first, min(first + rows, len(self))) for first in range(0, len(self), rows)]

    def parts(self, stage: str | None = None) -> Iterator[Annotations]:
        """Each block as it is held, sparse or dense. With a `stage`, progress is shown under that name."""
        return (self[rows] for rows in (tracked(stage, self.row_blocks()) if stage else self.row_blocks()))

    def blocks(self, stage: str | None = None) -> Iterator[Annotations]:
        """The `parts`, dense."""
        return (part.dense() for part in self.parts(stage))

    def has_ids(self, ids: Iterable[str]) -> bool:
        """Whether these are its ids, in this order."""
        rest = iter(ids)
        same = (list(own) == list(islice(rest, len(own))) for own in map(self.ids_at, self.row_blocks()))
        return all(same) and next(rest, None) is None


@dataclass(frozen=True, eq=False, repr=False)
class Annotations(Blockwise):
    """`scores` (float32, finite) and `assigned` (bool) are images x concepts.

    Both are arrays, or with `keep_scores` sparse arrays, in which a score that is not stored was not kept.
    `visual_only` counts the images that had no known keyword, and `written` those that went to a file.
    """

    ids: Sequence[str]
    concepts: Sequence[str]
    scores: Any
    assigned: Any
    visual_only: int = 0
    written: int = 0

    def __post_init__(self) -> None:
        as_array: Any = sparse.csr_array if self.is_sparse else np.asarray
        object.__setattr__(self, "scores", as_array(self.scores, dtype=np.float32))
        object.__setattr__(self, "assigned", as_array(self.assigned, dtype=bool))
        shape = (len(self.ids), len(self.concepts))
        if not self.scores.shape == self.assigned.shape == shape:
            raise InputError(
                f"{shape[0]:,} ids and {shape[1]:,} concepts do not fit scores of shape {self.scores.shape} "
                f"and decisions of shape {self.assigned.shape}."
            )
        if not np.isfinite(self.scores.data if self.is_sparse else self.scores).all():
            image, concept = np.argwhere(~np.isfinite(self._filled(0)))[0]
            raise InputError(
                f"The score of {self.ids[image]!r} for {self.concepts[concept]!r} is not finite."
            )

    @classmethod
    def empty(cls, concepts: Sequence[str]) -> Annotations:
        return cls([], concepts, *np.empty((2, 0, len(concepts))))

    @classmethod
    def stack(cls, blocks: Sequence[Annotations]) -> Annotations:
        """The images of the `blocks`, end to end."""
        if len(blocks) == 1:
            return blocks[0]
        ids, visual_only = [name for b in blocks for name in b.ids], sum(b.visual_only for b in blocks)
        join: Any = sparse.vstack if blocks[0].is_sparse else np.vstack
        scores, assigned = join([b.scores for b in blocks]), join([b.assigned for b in blocks])
        return cls(ids, blocks[0].concepts, scores, assigned, visual_only)

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.scores))

    def dense(self) -> Annotations:
        """With arrays, in which a score that was not kept is `NOT_KEPT`."""
        if not self.is_sparse:
            return self
        return replace(self, scores=self._filled(NOT_KEPT), assigned=self.assigned.toarray())

    def keeping(self, best: int) -> Annotations:
        """Sparse, with only each image's so many `best` scores, and those of its assigned concepts."""
        kept, first = self.assigned.copy(), max(len(self.concepts) - best, 0)
        np.put_along_axis(kept, np.argpartition(self.scores, first, axis=1)[:, first:], True, axis=1)
        cells = np.nonzero(kept)
        scores = sparse.csr_array((self.scores[cells], cells), kept.shape)
        assigned = sparse.csr_array((self.assigned[cells], cells), kept.shape)
        assigned.eliminate_zeros()
        return replace(self, scores=scores, assigned=assigned)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice) -> Annotations:
        return Annotations(self.ids[rows], self.concepts, self.scores[rows], self.assigned[rows])

    def ids_at(self, rows: slice) -> Sequence[str]:
        return self.ids[rows]

    def column(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        one = Annotations(self.ids, [""], self.scores[:, [column]], self.assigned[:, [column]]).dense()
        return one.scores[:, 0], one.assigned[:, 0]

    def ranked(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each image's assigned concepts start and end, in the array of their columns, best first."""
        images, columns = self.assigned.nonzero()
        return self._best_first(images, columns, self.scores[images, columns] if len(images) else images)[:2]

    def ranked_scores(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `ranked`, of the concepts whose scores were kept; and then those scores."""
        cells = self.scores.tocoo()
        return self._best_first(cells.row, cells.col, cells.data)

    def assigned_lists(self) -> list[list[str]]:
        """Each image's assigned concepts, best first."""
        starts, columns = self.ranked()
        names = np.array(self.concepts, object)[columns].tolist()
        return [names[a:b] for a, b in pairwise(starts.tolist())]

    def to_frame(self) -> pd.DataFrame:
        """The columns `id` and `concepts`, a list with the best first."""
        import pandas as pd

        return pd.DataFrame({"id": list(self.ids), "concepts": self.assigned_lists()})

    def scores_frame(self) -> pd.DataFrame:
        """The scores, indexed by id, with a column a concept. One that was not kept is NaN."""
        import pandas as pd

        return pd.DataFrame(self._filled(np.nan), pd.Index(list(self.ids), name="id"), list(self.concepts))

    def to_dask(self) -> da.Array:
        """The scores as a Dask array."""
        import dask.array as da

        return da.from_array(self.scores, chunks=("auto", -1), asarray=False)

    def top(self, concept: str, k: int = 10) -> pd.DataFrame:
        """The `id`, `score` and `assigned` of a concept's best `k` images."""
        import pandas as pd

        if k < 0:
            raise InputError(f"k cannot be negative, but is {k}.")
        scores, assigned = self.column(concept_column(self.concepts, concept))
        best = np.argsort(-scores, kind="stable")[: min(k, np.count_nonzero(scores > NOT_KEPT))]
        ids = [self.ids[row] for row in best]
        return pd.DataFrame({"id": ids, "score": scores[best], "assigned": assigned[best]})

    def _filled(self, missing: Any) -> np.ndarray:
        if not self.is_sparse:
            return self.scores
        scores, cells = np.full(self.scores.shape, missing, np.float32), self.scores.tocoo()
        scores[cells.coords] = cells.data
        return scores

    def _best_first(
        self, images: np.ndarray, columns: np.ndarray, scores: np.ndarray
    ) -> tuple[Any, Any, Any]:
        order = np.lexsort((columns, -scores, images))
        starts = np.searchsorted(images[order], np.arange(len(self) + 1))
        return starts.astype(np.int32), columns[order], scores[order]

    def __repr__(self) -> str:
        visual = f", {self.visual_only:,} from pixels alone" if self.visual_only else ""
        return (
            f"Annotations({len(self):,} images{visual}, {len(self.concepts):,} concepts, "
            f"{self.assigned.sum() / max(len(self), 1):.1f} assigned an image)"
        )

    def _repr_html_(self) -> str:
        return as_html(repr(self), self[:10].to_frame())
