"""The result of annotating: each image's score for each concept, and the concepts assigned."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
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


def listed_name(concept: str) -> str:
    """A concept as a CSV cell's list spells it."""
    return concept.replace(SEPARATOR, ",")


def concept_column(concepts: Sequence[str], name: str) -> int:
    if name not in concepts:
        near = difflib.get_close_matches(str(name), concepts, 20, 0)
        more = f" and {len(concepts) - len(near):,} more" if len(concepts) > len(near) else ""
        raise InputError(f"{name!r} is not one of the concepts: {', '.join(near)}{more}.")
    return list(concepts).index(name)


@dataclass(frozen=True, eq=False, repr=False)
class Annotations:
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
    def stack(cls, blocks: Sequence[Annotations]) -> Annotations:
        """The images of the `blocks`, end to end."""
        ids, visual_only = [name for b in blocks for name in b.ids], sum(b.visual_only for b in blocks)
        scores, assigned = np.vstack([b.scores for b in blocks]), np.vstack([b.assigned for b in blocks])
        return cls(ids, blocks[0].concepts, scores, assigned, visual_only)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice) -> Annotations:
        return Annotations(self.ids[rows], self.concepts, self.scores[rows], self.assigned[rows])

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
