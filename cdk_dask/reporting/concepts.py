"""The table of concepts."""

from __future__ import annotations

from typing import Any

import pandas as pd

from cdk_dask.api.evaluate import Measures
from cdk_dask.reporting.featured import Featured

MOST_ROWS = 2000


def concept_rows(job: Featured, measures: Measures | None) -> list[dict[str, Any]]:
    """The most assigned concepts first. `column` is a concept's place in the annotations."""
    names, assigned = list(job.annotations.concepts), job.annotations.assigned.sum(axis=0)
    table = pd.DataFrame({"name": names, "assigned": assigned, **job.changes})
    if measures is not None:
        table = table.join(measures.by_concept.drop(columns="assigned").reset_index(drop=True))
    table = table.rename_axis("column").reset_index()
    return table.sort_values("assigned", ascending=False, kind="stable").head(MOST_ROWS).to_dict("records")
