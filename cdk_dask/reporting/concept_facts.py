"""The table of concepts."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from cdk_dask.reporting.featured import Featured
from cdk_dask.reporting.runs import Run

MOST_ROWS = 2000


def concept_table(job: Featured, runs: Sequence[Run]) -> pd.DataFrame:
    """The most assigned concepts first. `column` is a concept's place in the annotations.

    `assigned` counts all images, and `judged` those of them that the truth lists. A concept that the truth
    never names is unknown there, not absent, so it has no measures.
    """
    names, assigned = list(job.annotations.concepts), runs[0].assigned
    table = pd.DataFrame({"name": names, "assigned": assigned, **job.changes})
    if (ours := runs[0].measures) is not None:
        measured = ours.by_concept.rename(columns={"assigned": "judged"})
        if runs[-1].is_baseline and (tags := runs[-1].measures) is not None:
            measured["tags_f1"] = tags.by_concept["f1"]
        table = table.join(measured.where(measured["true"] > 0).reset_index(drop=True))
    table = table.rename_axis("column").reset_index()
    return table.sort_values("assigned", ascending=False, kind="stable")
