"""What people know of a few images: their answers correct the scores, and true labels refine the cut-offs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from cdk_dask.answers.correction import Correction, log_odds, scales_of
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.truth_blocks import open_truth
from cdk_dask.collection.views import spans
from cdk_dask.model.concept_set import ConceptSet, Scored
from cdk_dask.model.model_manifest import SetEntry
from cdk_dask.recipe.cutoffs import refine_cutoffs
from cdk_dask.store import Folder, save
from cdk_dask.training.labelling import Labelling

_UNANSWERED = 2000  # images that show the correction where the scores usually lie


class KnownImages:
    def __init__(self, truth: Any, source: Collection, names: Sequence[str]) -> None:
        rows, found = [], []
        with open_truth(truth, source.rows.ids_at, len(source)) as table:
            table.fit.check()
            for block, true, listed in table.about(names).blocks():
                rows.append(block.start + np.flatnonzero(listed))
                found.append(true[listed])
        self._source, self._rows, self._truth = source, np.concatenate(rows), np.vstack(found)

    def digest(self) -> str:
        return xxh3_128_hexdigest(self._rows.tobytes() + self._truth.tobytes())

    def refined_cutoffs(self, store: Folder, entry: SetEntry) -> list[tuple[float, float]]:
        scored = _held_out(store, entry, self._source, self._rows)
        scores = np.vstack([block.scores for block in scored])
        tagged = np.concatenate([block.has_context for block in scored])
        return refine_cutoffs(np.array(entry.cutoffs), scores, self._truth, tagged).tolist()


def corrected_by_answers(store: Folder, entry: SetEntry, labelling: Labelling) -> SetEntry:
    """The `entry` of a new set in `store`, once it has learned from the answers in the `labelling`."""
    source, typical = labelling.source, np.flatnonzero(labelling.typical)
    unanswered = typical[np.linspace(0, len(typical) - 1, _UNANSWERED).astype(int)]
    rows = np.union1d(labelling.answered.nonzero()[0], unanswered)
    odds = log_odds(np.vstack([block.scores for block in _held_out(store, entry, source, rows)]))
    match, said = (
        labelling.matcher.match(source.tags.take(rows)).toarray(),
        labelling.answered[rows].toarray(),
    )
    examples = {c: (odds[at], match[at, c], said[at, c] > 0) for c, at in enumerate(said.T != 0) if at.any()}
    unasked = odds[~said.any(axis=1)]
    correction = Correction.fit(examples, scales_of(unasked if len(unasked) > _UNANSWERED / 2 else odds))
    for name, values in correction._asdict().items():
        save(store / entry.folder / "correction" / name, values)
    return replace(entry, corrected=True)


def _held_out(store: Folder, entry: SetEntry, source: Collection, rows: np.ndarray) -> list[Scored]:
    trained = ConceptSet(store, entry, source.views, remember=False)
    return [trained.score(source.images(rows[span])) for span in spans(len(rows), 4096)]
