"""Measuring annotations against the truth."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cdk_dask import measures
from cdk_dask.annotations import Annotations
from cdk_dask.display import without_maths
from cdk_dask.errors import InputError
from cdk_dask.readers.alignment import choose_ids, match_rows
from cdk_dask.readers.annotation_files import read_annotations
from cdk_dask.readers.sources import PathLike
from cdk_dask.readers.tables import TagTable, read_tags
from cdk_dask.readers.truth import concept_matrix, name_key, truth_matrix

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Measures", "evaluate", "truth_matrix"]

TITLES = {
    "map_by_image": "MAP by image",
    "map_by_concept": "MAP by concept",
    "mf_samples": "MF-samples",
    "mf_concepts": "MF-concepts",
    "mf_concepts_unseen": "MF-concepts, unseen",
    "precision_at_5": "P at 5",
    "recall_at_5": "R at 5",
    "f1_at_5": "F1 at 5",
}


@dataclass(frozen=True, eq=False, repr=False)
class Measures:
    """Fractions from 0 to 1, shown as percent. `mf_concepts_unseen` is None without unseen concepts."""

    map_by_image: float
    map_by_concept: float
    mf_samples: float
    mf_concepts: float
    mf_concepts_unseen: float | None
    precision_at_5: float
    recall_at_5: float
    f1_at_5: float
    n_plus: int
    images: int
    images_without_truth: int
    concepts: int
    concepts_without_truth: int
    ignored_names: list[str]
    concept_columns: dict[str, Any] = field(repr=False)

    @property
    def by_concept(self) -> pd.DataFrame:
        """Indexed by concept: `ap`, `precision`, `recall`, `f1`, and the `true` and `assigned` counts."""
        import pandas as pd

        return pd.DataFrame(self.concept_columns).set_index("concept")

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON, with fractions."""
        return {name: value for name, value in vars(self).items() if name != "concept_columns"}

    def to_frame(self) -> pd.DataFrame:
        """`to_dict` as one row, so that several runs stack with `pandas.concat`."""
        import pandas as pd

        return pd.DataFrame([self.to_dict()]).drop(columns="ignored_names")

    def rows(self) -> list[tuple[str, str]]:
        """Titles and values, to show."""
        values = ((title, getattr(self, name)) for name, title in TITLES.items())
        shown = [(title, f"{value:.1%}") for title, value in values if value is not None]
        return [*shown, ("N+", f"{self.n_plus:,}")]

    def notes(self) -> list[str]:
        """What was measured and what was left out."""
        notes = [f"{self.images:,} images, {self.concepts:,} concepts."]
        if self.images_without_truth:
            notes.append(
                f"Left out of the means by image, with no true concept: {self.images_without_truth:,}."
            )
        if self.concepts_without_truth:
            notes.append(
                f"Left out of the means by concept, with no true image: {self.concepts_without_truth:,}."
            )
        if names := self.ignored_names:
            more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
            notes.append(f"In the truth but not among the concepts: {', '.join(map(repr, names[:5]))}{more}.")
        return notes

    def __repr__(self) -> str:
        return "\n".join([*(f"{title:<20}{value:>7}" for title, value in self.rows()), *self.notes()])

    def _repr_html_(self) -> str:
        rows = "".join(f"<tr><th>{title}</th><td>{value}</td></tr>" for title, value in self.rows())
        return without_maths(f"<table>{rows}</table><p>{html.escape(' '.join(self.notes()))}</p>")


def evaluate(
    annotations: Annotations | PathLike,
    truth: Any,
    concepts: Any = None,
    seen: Any = None,
    partial: bool = False,
) -> Measures:
    """Measure `annotations`, or a file of them, against the `truth`: a table of each image's true concepts.

    `concepts`: a concept file or names. It chooses the concepts to measure, and names a run file's columns.
    `seen`: the development concepts. MF-concepts is then also given for the others alone.
    `partial`: measure the images that both sides have. Otherwise they must have the same ones.
    """
    names = None if concepts is None else _names(concepts)
    if not isinstance(annotations, Annotations):
        annotations = read_annotations(annotations, names)
    columns = _columns(annotations.concepts, names)
    names = [annotations.concepts[column] for column in columns]
    table = choose_ids(read_tags(truth, truth=True), annotations.ids)
    images, rows = _shared_images(table, annotations.ids, partial)
    true, ignored = concept_matrix(table.tags.take(rows), names, table.label)
    chosen = np.ix_(images, np.array(columns))
    scores, assigned = annotations.scores[chosen], annotations.assigned[chosen]

    ap = measures.ap_by_concept(scores, true)
    precision, recall, f1 = measures.precision_recall_f1(assigned, true)
    top = measures.top_measures(scores, true)
    return Measures(
        map_by_image=measures.map_by_image(scores, true),
        map_by_concept=measures.mean(ap),
        mf_samples=measures.mf_samples(assigned, true),
        mf_concepts=measures.mean(f1),
        mf_concepts_unseen=None if seen is None else _mean_of_unseen(f1, names, _names(seen)),
        precision_at_5=top.precision,
        recall_at_5=top.recall,
        f1_at_5=top.f1,
        n_plus=top.n_plus,
        images=len(images),
        images_without_truth=int((~true.any(axis=1)).sum()),
        concepts=len(names),
        concepts_without_truth=int((~true.any(axis=0)).sum()),
        ignored_names=ignored,
        concept_columns={"concept": names, "ap": ap, "precision": precision, "recall": recall, "f1": f1}
        | {"true": true.sum(axis=0), "assigned": assigned.sum(axis=0)},
    )


def _names(concepts: Any) -> list[str]:
    from cdk_dask.readers.concept_file import read_concepts

    return [concept.name for concept in read_concepts(concepts)]


def _columns(scored: Sequence[str], wanted: list[str] | None) -> list[int]:
    if wanted is None:
        return list(range(len(scored)))
    column = {name_key(name): at for at, name in enumerate(scored)}
    if missing := [name for name in wanted if name_key(name) not in column]:
        raise InputError(
            f"The annotations have no scores for {len(missing):,} of the concepts, such as {missing[0]!r}."
        )
    return [column[name_key(name)] for name in wanted]


def _shared_images(table: TagTable, ids: Sequence[str], partial: bool) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the same images among the annotations and in the truth."""
    rows = match_rows(table, ids)
    images = np.flatnonzero(rows >= 0)
    faults = []
    if len(images) < len(ids):
        example = ids[int(np.argmin(rows))]
        faults.append(
            f"{len(ids) - len(images):,} of the {len(ids):,} annotated images are missing from "
            f"{table.label}, such as {example!r}."
        )
    if table.ids and len(unused := np.setdiff1d(np.arange(len(table.ids)), rows)):
        faults.append(
            f"{len(unused):,} of the {len(table.ids):,} images in {table.label} are missing from "
            f"the annotations, such as {table.ids[unused[0]]!r}."
        )
    if faults and not len(images):
        raise InputError(" ".join(faults))
    if faults and not partial:
        raise InputError(
            " ".join(faults) + f" To measure the {len(images):,} that both have, pass --partial."
        )
    return images, rows[images]


def _mean_of_unseen(f1: np.ndarray, names: list[str], seen: list[str]) -> float | None:
    known = set(map(name_key, seen))
    value = measures.mean(f1[[name_key(name) not in known for name in names]])
    return None if np.isnan(value) else value
