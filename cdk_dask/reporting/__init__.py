"""`report`: one HTML page that shows a job's results, and needs nothing outside itself."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from cdk_dask.api.evaluate import check_shared
from cdk_dask.archive.roots import Folders
from cdk_dask.collection.truth_blocks import open_truth
from cdk_dask.readers.sources import PathLike, label_of
from cdk_dask.reporting import concept_facts
from cdk_dask.reporting.checked import check_results
from cdk_dask.reporting.featured import named_sources, open_job, paths_of
from cdk_dask.reporting.gallery import build_gallery
from cdk_dask.reporting.page import render, render_check
from cdk_dask.reporting.runs import TAGS_ALONE, charts, in_order_of, summarise
from cdk_dask.reporting.summary import FEW, cautions, verdict
from cdk_dask.writers import Output, check_apart, write_text

__all__ = ["report"]

log = logging.getLogger("cdk_dask")


def report(
    annotations: Any,
    out: PathLike,
    *,
    model: Any = None,
    collection: Any = None,
    truth: Any = None,
    images: Folders | None = None,
    seconds: Mapping[str, float] | None = None,
    note: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write the page to `out`.

    `annotations` is a file, an `Annotations` or a folder that `run` wrote; or a list of these, or a mapping
    from names to them. The first is featured, and all are compared. A folder brings its own `model`,
    `collection`, `truth` and `seconds`. Doubtful tags need the model and the annotated collection. `images`
    is the pictures' folder, by default the collection's. `note` is a line for the top of the page.
    `seconds` maps stages to their times. `overwrite` allows replacing a file at `out`.
    """
    Output(out).check_file(overwrite)
    sources = named_sources(annotations)
    inputs = [path for source in sources.values() for path in paths_of(source)]
    check_apart(out, [*inputs, model, collection, truth])
    (name, first), *others = sources.items()
    job = open_job(first, model, collection, truth, seconds)
    with ExitStack() as stack:
        featured, known = job.annotations, None
        if job.truth is not None:
            listed = stack.enter_context(open_truth(job.truth, featured.ids_at, len(featured), name))
            check_shared(listed.fit, partial=True)
            known = listed.about(featured.concepts)
        runs = [summarise(name, featured, known)]
        for other, source in others:  # one at a time, since each may be large
            runs.append(summarise(other, in_order_of(featured, other, job.read(source)), known))
        if job.tag_matches is not None:
            runs.append(summarise(TAGS_ALONE, job.tag_matches, known, is_baseline=True))
        table = concept_facts.concept_table(job, runs)
        rows = table.head(concept_facts.MOST_ROWS).to_dict("records")
        gallery = build_gallery(job, rows, known, images)
        check = render_check(check_results(job), runs[0].measures is not None)
        summary = {
            "check": check,
            "verdict": verdict(job, known),
            "cautions": cautions(table, job.model),
            "few": FEW,
        }
    page = render(
        gallery, job=job, runs=runs, charts=charts(runs), rows=rows, note=note or job.note, **summary
    )
    write_text(page, out, overwrite)
    log.info("Wrote the report %s", label_of(out))
