"""The result of annotating: each image's score for each concept, and the concepts assigned."""

from __future__ import annotations

import difflib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import TYPE_CHECKING

import numpy as np

from cdk_dask.display import as_html
from cdk_dask.errors import InputError

if TYPE_CHECKING:
    import dask.array as da
    import pandas as pd

# Annotation tables: a column a concept, and what stands between the assigned concepts in a CSV cell.
SCORE_PREFIX = "score:"
SEPARATOR = ";"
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


def cell_blocks(images: int, concepts: int) -> list[slice]:
    """Ranges of the images with at most `BLOCK_CELLS` cells. Their length is a power of two."""
    rows = min(_MOST_ROWS, 1 << max((BLOCK_CELLS // max(concepts, 1)).bit_length() - 1, 0))
    return [slice(first, min(first + rows, images)) for first in range(0, images, rows)]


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

    def row_blocks(self) -> list[slice]:
        return cell_blocks(len(self), len(self.concepts))

    def blocks(self) -> Iterator[Annotations]:
        return (self[rows] for rows in self.row_blocks())

    def has_ids(self, ids: Iterable[str]) -> bool:
        """Whether these are its ids, in this order."""
        rest = iter(ids)
        same = (list(own) == list(islice(rest, len(own))) for own in map(self.ids_at, self.row_blocks()))
        return all(same) and next(rest, None) is None


@dataclass(frozen=True, eq=False, repr=False)
class Annotations(Blockwise):
    """`scores` (float32, finite) and `assigned` (bool) are images x concepts.

    `visual_only` counts the images that had no known keyword.
    """

    ids: Sequence[str]
    concepts: Sequence[str]
    scores: np.ndarray
    assigned: np.ndarray
    visual_only: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "scores", np.asarray(self.scores, np.float32))
        object.__setattr__(self, "assigned", np.asarray(self.assigned, bool))
        shape = (len(self.ids), len(self.concepts))
        if not self.scores.shape == self.assigned.shape == shape:
            raise InputError(
                f"{shape[0]:,} ids and {shape[1]:,} concepts do not fit scores of shape {self.scores.shape} "
                f"and decisions of shape {self.assigned.shape}."
            )
        if not np.isfinite(self.scores).all():
            image, concept = np.argwhere(~np.isfinite(self.scores))[0]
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
        scores, assigned = np.vstack([b.scores for b in blocks]), np.vstack([b.assigned for b in blocks])
        return cls(ids, blocks[0].concepts, scores, assigned, visual_only)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice) -> Annotations:
        return Annotations(self.ids[rows], self.concepts, self.scores[rows], self.assigned[rows])

    def ids_at(self, rows: slice) -> Sequence[str]:
        return self.ids[rows]

    def column(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        return self.scores[:, column], self.assigned[:, column]

    def ranked(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each image's assigned concepts start and end, in the array of their columns, best first."""
        images, columns = np.nonzero(self.assigned)
        order = np.lexsort((-self.scores[images, columns], images))
        return np.searchsorted(images, np.arange(len(self) + 1)).astype(np.int32), columns[order]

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
        """The scores, indexed by id, with a column a concept."""
        import pandas as pd

        return pd.DataFrame(self.scores, pd.Index(list(self.ids), name="id"), list(self.concepts))

    def to_dask(self) -> da.Array:
        """The scores as a Dask array."""
        import dask.array as da

        return da.from_array(self.scores, chunks=("auto", -1))

    def top(self, concept: str, k: int = 10) -> pd.DataFrame:
        """The `id`, `score` and `assigned` of a concept's best `k` images."""
        import pandas as pd

        if k < 0:
            raise InputError(f"k cannot be negative, but is {k}.")
        column = concept_column(self.concepts, concept)
        best = np.argsort(-self.scores[:, column], kind="stable")[:k]
        ids = [self.ids[row] for row in best]
        return pd.DataFrame(
            {"id": ids, "score": self.scores[best, column], "assigned": self.assigned[best, column]}
        )

    def __repr__(self) -> str:
        visual = f", {self.visual_only:,} from pixels alone" if self.visual_only else ""
        return (
            f"Annotations({len(self):,} images{visual}, {len(self.concepts):,} concepts, "
            f"{self.assigned.sum() / max(len(self), 1):.1f} assigned an image)"
        )

    def _repr_html_(self) -> str:
        return as_html(repr(self), self[:10].to_frame())
