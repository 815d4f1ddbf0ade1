"""`write_back`: the confident keywords of a run, into sidecars beside its photos."""

from __future__ import annotations

import logging
from contextlib import nullcontext
from dataclasses import replace

from cdk_dask.annotations import Annotations
from cdk_dask.collection.collection import Collection
from cdk_dask.errors import InputError
from cdk_dask.readers.photos import UnreadableImage, list_images
from cdk_dask.readers.photos_digest import picture_digest
from cdk_dask.readers.sources import PathLike
from cdk_dask.store.claim import Claim
from cdk_dask.writers.keywords import Assignment, KeywordChanges, undo_keywords, write_keywords
from cdk_dask.writers.run_folder import RunFolder
from cdk_dask.writers.sidecar_journal import Step

CONFIDENCE = 0.8
JOURNAL = "write-back"
log = logging.getLogger("cdk_dask")


def write_back(
    folder: PathLike,
    *,
    dry_run: bool = False,
    undo: bool = False,
    confidence: float | None = None,
    put_back: bool = False,
) -> KeywordChanges:
    """Merge the keywords of the run in `folder` into XMP sidecars beside its photos. No picture is changed.

    An assigned concept goes if its score is at least `confidence`, and an earlier keyword of ours is
    withdrawn if it no longer would. `put_back` adds keywords again that a person has removed. `undo` takes
    the last write-back back instead. `dry_run` only says what would change.
    """
    if undo and (confidence is not None or put_back):
        raise InputError(f"--{'put-back' if put_back else 'confidence'} has no effect with --undo")
    if confidence is not None and not 0 <= confidence <= 1:
        raise InputError(f"the confidence must be from 0 to 1, not {confidence}")
    run = RunFolder(folder)
    if run.record is None:
        raise InputError(f"{run.folder} is not a folder that `run` has written")
    collection, journal = Collection(run.path("collection")), run.folder / JOURNAL
    if len(collection.picture_folders) != 1:
        raise InputError(
            f"{run.folder} was not made from one folder of --images, so it has no photos to write to"
        )
    [photos] = collection.picture_folders
    if undo and Step.last(journal) is None:
        raise InputError(f"{run.folder} has no write-back to undo")
    with nullcontext() if dry_run else Claim(journal):
        if undo:
            return undo_keywords(photos, journal, dry_run)
        from cdk_dask.api.annotate import annotate

        kept = confident(
            annotate(run.path("model"), collection), CONFIDENCE if confidence is None else confidence
        )
        return write_keywords(photos, _assignments(photos, kept), journal, dry_run, put_back)


def confident(annotations: Annotations, confidence: float = CONFIDENCE) -> Annotations:
    """The `annotations` with only the concepts assigned whose score is at least `confidence`."""
    return replace(annotations, assigned=annotations.assigned & (annotations.scores >= confidence))


def _assignments(folder: str, annotations: Annotations) -> list[Assignment]:
    concepts = dict(zip(annotations.ids, annotations.assigned_lists(), strict=True))
    found = []
    for photo in list_images(folder):
        if photo.id in concepts:
            try:
                found.append(Assignment(photo, picture_digest(folder, photo), concepts[photo.id]))
            except UnreadableImage:
                continue
    return found
