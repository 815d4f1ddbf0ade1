"""Measuring annotations against the truth."""

from __future__ import annotations

import html
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from cdk_dask import measures
from cdk_dask.annotations import Blockwise
from cdk_dask.collection.truth_blocks import TruthBlocks, open_truth
from cdk_dask.display import without_maths
from cdk_dask.errors import CdkError, InputError
from cdk_dask.progress import tracked
from cdk_dask.readers.alignment import Fit
from cdk_dask.readers.annotation_files import open_annotations
from cdk_dask.readers.sources import PathLike, is_path, label_of
from cdk_dask.readers.truth import name_key
from cdk_dask.writers import Output

if TYPE_CHECKING:
    import pandas as pd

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
    annotations: Blockwise | PathLike,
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
    label = label_of(annotations) if is_path(annotations) else "the annotations"
    scored = read_back(annotations, names)
    columns = _columns(scored.concepts, names)
    with open_truth(truth, scored.ids_at, len(scored), label) as table:
        check_shared(table.fit, partial)
        return measure(scored, table.about([scored.concepts[column] for column in columns]), columns, seen)


def origin_of(source: Blockwise | PathLike) -> dict[str, Any]:
    """What `annotate` or `run` recorded beside a file of annotations, if anything."""
    with suppress(CdkError):  # an address that can be read need not have a folder that can
        return {} if isinstance(source, Blockwise) else Output(source).made_from
    return {}


def read_back(source: Blockwise | PathLike, concepts: Sequence[str] | None) -> Blockwise:
    """Annotations that take their `concepts` from the file, its record or else this argument."""
    return open_annotations(source, origin_of(source).get("concepts", concepts))


def measure(annotations: Blockwise, truth: TruthBlocks, columns: Sequence[int], seen: Any = None) -> Measures:
    """The measures of these `columns` of the `annotations`, on the images that the `truth` lists."""
    names, is_all = (
        [annotations.concepts[at] for at in columns],
        list(columns) == list(range(len(annotations.concepts))),
    )
    counts, top_counts = np.zeros((2, 3, len(names)), int)
    ap_sum, f1_sum, with_truth, true_blocks, listed_blocks = 0.0, 0.0, 0, [], []
    for rows, true, listed in truth.blocks("measure images"):
        listed_blocks.append(listed)
        if not listed.any():
            continue
        block, true = annotations[rows].dense(), true[listed]
        scores, assigned = (
            each[listed] if is_all else each[np.ix_(listed, np.array(columns))]
            for each in (block.scores, block.assigned)
        )
        counts += measures.count_cells(assigned, true)
        top_counts += measures.count_top_cells(scores, true)
        ap_sum += np.nansum(measures.ap_by_image(scores, true))
        f1_sum += np.nansum(measures.f1_by_image(assigned, true))
        with_truth += int(true.any(axis=1).sum())
        true_blocks.append(sparse.csr_array(true))
    listed, by_concept = np.concatenate(listed_blocks), sparse.vstack(true_blocks).tocsc()
    ap, true_rows = np.full(len(names), np.nan), np.split(by_concept.indices, by_concept.indptr[1:-1])
    for at in tracked("measure concepts", np.flatnonzero(counts[2]).tolist(), "concept"):
        ap[at] = measures.ap_of_concept(annotations.scores_of(columns[at])[listed], true_rows[at])
    precision, recall, f1 = measures.precision_recall_f1(counts)
    top = measures.top_measures_of(top_counts)
    return Measures(
        map_by_image=float(ap_sum / with_truth),
        map_by_concept=measures.mean(ap),
        mf_samples=float(f1_sum / with_truth),
        mf_concepts=measures.mean(f1),
        mf_concepts_unseen=None if seen is None else _mean_of_unseen(f1, names, _names(seen)),
        precision_at_5=top.precision,
        recall_at_5=top.recall,
        f1_at_5=top.f1,
        n_plus=top.n_plus,
        images=int(listed.sum()),
        images_without_truth=int(listed.sum()) - with_truth,
        concepts=len(names),
        concepts_without_truth=int((counts[2] == 0).sum()),
        ignored_names=truth.ignored_names,
        concept_columns={"concept": names, "ap": ap, "precision": precision, "recall": recall, "f1": f1}
        | {"true": counts[2], "assigned": counts[1]},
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


def check_shared(fit: Fit, partial: bool) -> None:
    """The annotations and the truth must have the same images or, if `partial`, at least one in common."""
    faults = []
    if fit.matched < fit.images:
        faults.append(
            f"{fit.images - fit.matched:,} of the {fit.images:,} annotated images are missing from "
            f"{fit.label}, such as {fit.unlisted!r}."
        )
    if fit.matched < fit.listed:
        faults.append(
            f"{fit.listed - fit.matched:,} of the {fit.listed:,} images in {fit.label} are missing from "
            f"the annotations, such as {fit.stranger!r}."
        )
    if faults and not fit.matched:
        raise InputError(" ".join(faults))
    if faults and not partial:
        raise InputError(
            " ".join(faults) + f" To measure the {fit.matched:,} that both have, pass --partial."
        )


def _mean_of_unseen(f1: np.ndarray, names: list[str], seen: list[str]) -> float | None:
    known = set(map(name_key, seen))
    value = measures.mean(f1[[name_key(name) not in known for name in names]])
    return None if np.isnan(value) else value
