"""What the app's Check found, as the report shows it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from scipy import sparse

from cdk_dask.answers.audit import AUDIT, Audit
from cdk_dask.reporting.featured import Featured
from cdk_dask.reporting.page import render_check
from cdk_dask.writers import write_text

_SECTION = re.compile(r"<!-- check(, measured)? -->.*?<!-- end of check -->", re.DOTALL)


def check_results(job: Featured) -> dict[str, Any]:
    """As `Audit.results` gives them. A collection that lies in a run's folder brings that folder's checks."""
    if job.collection is not None and job.tag_matches is not None and job.collection.store.is_local:
        folder = Path(str(job.collection.store)).parent
        if (folder / AUDIT).exists():
            tagged = sparse.vstack([sparse.csr_array(block.assigned) for block in job.tag_matches.blocks()])
            return Audit(folder, job.annotations, job.collection.keys, tagged).results()
    return {"result": None, "earlier": []}


def update_report(path: Path, results: dict[str, Any]) -> None:
    """Put a check's `results` into the report at `path`, which would take long to make afresh."""
    page = path.read_text(encoding="utf-8")
    if (updated := _SECTION.sub(lambda old: render_check(results, bool(old[1])), page, 1)) != page:
        write_text(updated, path, overwrite=True)
