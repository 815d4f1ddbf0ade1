"""`write_back`: the confident keywords of a run, into sidecars beside its photos."""

from __future__ import annotations

import logging
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from cdk_dask.annotations import Annotations
from cdk_dask.archive.identity import Sighting
from cdk_dask.archive.photos import NoImages, PhotoFile, list_images
from cdk_dask.archive.sidecar_changes import Assignment, KeywordChanges, undo_keywords, write_keywords
from cdk_dask.archive.sidecar_journal import JournalStep
from cdk_dask.collection.catalogue import PictureFiles
from cdk_dask.collection.collection import Collection
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, label_of
from cdk_dask.run_folder.folder import RunFolder
from cdk_dask.store import Folder
from cdk_dask.store.claim import Claim

# A tagged photo's owner has named what is plain to see, so what is left to add is wrong more often.
UNTAGGED_CONFIDENCE, TAGGED_CONFIDENCE = 0.9, 0.95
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

    An assigned concept goes if its score is at least `confidence`: by default 0.9, or 0.95 for a tagged
    photo. An earlier keyword of ours is withdrawn if it no longer would. `put_back` adds keywords again that
    a person has removed. `undo` takes the last write-back back instead.
    `dry_run` only says what would change.
    """
    if undo and (confidence is not None or put_back):
        raise InputError(f"--{'put-back' if put_back else 'confidence'} has no effect with --undo")
    if confidence is not None and not 0 <= confidence <= 1:
        raise InputError(f"the confidence must be from 0 to 1, not {confidence}")
    _check_local(folder)
    run = RunFolder(folder)
    if run.record is None:
        raise InputError(f"{run.folder} is not a folder that `run` has written")
    collection, journal = Collection(run.path("collection")), run.folder / JOURNAL
    if len(collection.picture_folders) != 1:
        raise InputError(
            f"{run.folder} was not made from one folder of --images, so it has no photos to write to"
        )
    [photos] = collection.picture_folders
    _check_local(photos)
    if undo and JournalStep.last(journal) is None:
        raise InputError(f"{run.folder} has no write-back to undo")
    listed, files = _photos_in(photos), PictureFiles(collection)
    files.check_own()
    with nullcontext() if dry_run else Claim(journal):
        if undo:
            return undo_keywords(
                photos, _assignments(photos, listed, files, [[]] * len(collection)), journal, dry_run
            )
        run.check_current()
        annotations = run.open().scores[:]
        kept = confident(annotations, collection.tags.tagged, confidence)
        if unsure := int(annotations.assigned.sum() - kept.assigned.sum()):
            log.info("%s assigned concepts are not sure enough to write; see --confidence", f"{unsure:,}")
        assignments = _assignments(photos, listed, files, kept.assigned_lists())
        return write_keywords(photos, assignments, journal, dry_run, put_back)


def confident(annotations: Annotations, tagged: np.ndarray, confidence: float | None) -> Annotations:
    """The `annotations`, less scores below `confidence`. Its default depends on which images are `tagged`."""
    least = (
        np.where(tagged, TAGGED_CONFIDENCE, UNTAGGED_CONFIDENCE)[:, None]
        if confidence is None
        else confidence
    )
    return replace(annotations, assigned=annotations.assigned & (annotations.scores >= least))


def _check_local(folder: PathLike) -> None:
    if not Folder.at(folder).is_local:
        raise InputError(f"write-back works only on local or mounted folders, not on {label_of(folder)}")


def _photos_in(folder: str) -> list[PhotoFile]:
    try:
        photos = list_images(folder)
    except NoImages:
        raise InputError(
            f"The run's photos were in {folder}, which has no images now. Check that the disk is mounted. "
            "If they have moved, repeat the `run` with their new place as --images"
        ) from None
    if photos[0].offset is not None:
        raise InputError(f"{folder} holds its pictures in shards, which can have no sidecars")
    log.info("The run's photos are in %s", folder)
    return photos


def _assignments(
    folder: str, photos: list[PhotoFile], files: PictureFiles, concepts: list[list[str]]
) -> list[Assignment]:
    """A photo gets the concepts of its picture, wherever it has moved since the run."""
    rows, seen = files.find(folder, photos), files.sightings(range(len(concepts)))
    if unknown := rows.count(-1):
        log.info("%s photos are new, edited or unreadable, and wait for the next run", f"{unknown:,}")
    return [
        Assignment(photo, seen[row]._replace(id=photo.id), concepts[row])
        if row >= 0
        else Assignment(photo, Sighting(photo.id, "unknown"), None)
        for photo, row in zip(photos, rows, strict=True)
    ]
