"""`run`: the whole job in one folder. The same call resumes it, or brings it up to date."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from cdk_dask.api.annotate_tasks import check_keep_scores
from cdk_dask.api.concepts import concepts as draft_concepts
from cdk_dask.api.ingest import ingest
from cdk_dask.archive.roots import Folders
from cdk_dask.cluster import connect
from cdk_dask.collection.collection import Collection
from cdk_dask.drafting.suggestions import SEEN, follow_keywords
from cdk_dask.errors import CdkError, InputError
from cdk_dask.model.decision import Decision
from cdk_dask.model.model import Model
from cdk_dask.progress import Progress
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.sources import PathLike, is_path, label_of
from cdk_dask.readers.tables import read_tags
from cdk_dask.run_folder.folder import CONCEPTS, RunFolder
from cdk_dask.run_folder.record import RunOptions
from cdk_dask.settings import Settings
from cdk_dask.store import Folder
from cdk_dask.workflow.results import Outcome, write_results

log = logging.getLogger("cdk_dask")


def run(
    features: Any = None,
    *,
    out: PathLike,
    concepts: Any = None,
    ids: Any = None,
    tags: Any = None,
    captions: Any = None,
    images: Folders | None = None,
    folder_tags: bool = False,
    embed: str | None = None,
    views: str | Sequence[str] | None = None,
    regions: int | None = None,
    imageclef: PathLike | None = None,
    split: str | None = None,
    embedded_by: str | Sequence[str] | Mapping[str, str] | None = None,
    corrections: Any = None,
    forget_answers: bool = False,
    top: int | None = None,
    keep_scores: int | None = None,
    format: str | None = None,
    truth: Any = None,
    compare: bool = False,
    note: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Outcome:
    """Ingest, train, annotate the same images with held-out scores, and write a report, all under `out`.

    Called again, it follows what has changed: pictures, tags, concepts, answers or settings.

    `features`, `ids`, `tags`, `images`, `embed`, `views`, `regions`, `imageclef`, `split`,
    `embedded_by`, `captions`, `folder_tags`: as for `ingest`.
    `concepts`: as for `train`. By default `concepts.txt` in `out`, which is drafted if it is missing.
    `corrections`, `forget_answers`: as for `train`.
    `top`: assign each image its best so many concepts.
    `keep_scores`: keep only each image's so many best scores, and those of its assigned concepts.
    `format`: that of the annotations: csv, parquet, parquet-parts, imageclef or xmp.
    `truth`: a table of true concepts, which is only measured against.
    `compare`: add the paper's six runs to the report.
    `note`: a line for the top of the report.
    `overwrite`: do the whole job afresh. Answers and edited files are kept.
    `options`: the settings of `train` and the arguments of `connect`.
    """
    # All that can be refused is refused now, before hours go into the pictures.
    settings, cluster = Settings.split(options)
    Settings.chosen(settings, compare), Decision(top)
    check_keep_scores(keep_scores, format)
    place = RunFolder(out)
    needs_draft = concepts is None and CONCEPTS not in place.folder.names()
    concepts = place.path(CONCEPTS) if concepts is None else concepts
    if not needs_draft:
        read_concepts(concepts)
    known = None if truth is None else read_tags(truth, truth=True)
    tables = [corrections] if isinstance(corrections, Mapping) else _each(corrections)
    sources = [_address(given) for given in (*_each(features), imageclef) if is_path(given)]
    listed = CONCEPTS if _address(concepts) == place.path(CONCEPTS) else _address(concepts)
    asked = RunOptions(
        format or "csv",
        top and int(top),
        compare,
        note,
        settings,
        listed,
        _address(truth),
        ["pictures" if images else split, *sources],
        keep_scores and int(keep_scores),
    )
    place.check(asked.format, overwrite, [tags, captions, ids, truth, concepts, *tables, *_each(features)])
    # Pictures are recognised by their content. Other feature files are another job, which needs --overwrite.
    earlier = place.options
    update = not overwrite and (images is not None or bool(earlier and earlier.sources == asked.sources))
    inputs = {"ids": ids, "tags": tags, "images": images, "imageclef": imageclef, "split": split}
    inputs |= {
        "embed": embed,
        "views": views,
        "regions": regions,
        "embedded_by": embedded_by,
        "captions": captions,
    }
    inputs["folder_tags"] = folder_tags
    is_first = place.record is None or place.record.folder is None  # under this release
    with connect(**cluster), place.changing():
        if place.record and not (needs_draft or SEEN in place.folder.names()):
            with suppress(CdkError):  # An earlier release kept no note of the keywords that it had seen.
                follow_keywords(place.folder, Collection(place.path("collection")), read_concepts(concepts))
        Progress("ingest")
        ingest(
            place.path("collection"),
            features,
            **inputs,
            reuse=not overwrite,
            update=update,
            overwrite=overwrite,
        )
        if is_first and not (embed or views or regions == 0):
            _offer_regions(Collection(place.path("collection")), is_new=earlier is None)
        if needs_draft:
            draft_concepts(place.path("collection"), out=concepts)
            log.info("Edit %s as you like; the next run follows it", concepts)
        follow_keywords(place.folder, Collection(place.path("collection")), read_concepts(concepts))
        return write_results(place, asked, concepts, known, tables, forget_answers, overwrite)


def refit(folder: PathLike) -> Outcome:
    """Train the run in `folder` on its answers and concept list as they are now, and rewrite its outputs.

    The collection stays as it is, and no picture or feature file is read.
    """
    place = RunFolder(folder)
    if (options := place.options) is None:
        raise InputError(f"{place.folder} does not record its options; repeat the `run` that wrote it")
    concepts = place.concept_file or Model(place.path("model")).by_concept("concepts")
    truth = None if options.truth is None else read_tags(options.truth, truth=True)
    with connect(), place.changing():
        return write_results(place, options, concepts, truth, [])


def _offer_regions(collection: Collection, is_new: bool) -> None:
    """To one who has none because of when or how the pictures were described, and not by choice."""
    pixels = collection.manifest.pixels
    if pixels and not (pixels.regions or is_new):
        how = "run again with --overwrite: that describes the pictures again, and keeps your answers and list"
    elif not pixels and any(view.model for view in collection.views):
        how = "give the pictures themselves with --images, in place of their embeddings"
    else:
        return
    log.info("Regions find small things in a picture, and show where they are. To gain them, %s", how)


def _address(given: Any) -> str | None:
    """A file's full address, without any secret in a URL. None for what was given in memory."""
    return str(Folder.at(label_of(given))) if is_path(given) else None


def _each(given: Any) -> list[Any]:
    """Nothing, one thing, or a list or mapping of them, as a list."""
    if isinstance(given, Mapping | list | tuple):
        return list(given.values() if isinstance(given, Mapping) else given)
    return [] if given is None else [given]
