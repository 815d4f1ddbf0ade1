"""`write_back`: the confident keywords of a run, into sidecars beside its photos.

From here, `sidecar_changes` goes through the archive, `sidecar_plan` decides one photo's keywords,
`sidecar` and `managers` give a sidecar's content, and `sidecar_files` writes it.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from cdk_dask.annotations import Annotations
from cdk_dask.archive.identity import Sighting
from cdk_dask.archive.ledger import word_mark
from cdk_dask.archive.photos import NoImages, PhotoFile, list_images
from cdk_dask.archive.roots import Root
from cdk_dask.archive.sidecar import as_keyword
from cdk_dask.archive.sidecar_changes import KeywordChanges, undo_keywords, write_keywords
from cdk_dask.archive.sidecar_files import PhotoFolders
from cdk_dask.archive.sidecar_journal import Journal
from cdk_dask.archive.sidecar_note import mark
from cdk_dask.archive.sidecar_plan import Assignment, Author
from cdk_dask.collection.catalogue import PictureFiles
from cdk_dask.collection.collection import Collection
from cdk_dask.drafting.held_back import held_back, report
from cdk_dask.errors import InputError
from cdk_dask.matching import Concept
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.our_keywords import leaf
from cdk_dask.readers.sources import PathLike, label_of
from cdk_dask.run_folder.folder import Run, RunFolder
from cdk_dask.store import Folder
from cdk_dask.store.claim import Claim

# A tagged photo's owner has named what is plain to see, so what is left to add is wrong more often.
UNTAGGED_CONFIDENCE, TAGGED_CONFIDENCE = 0.9, 0.95
JOURNAL = "write-back"
_REFUSED, _AUTHOR = "refused.json", "author.json"  # beside the journal's steps
log = logging.getLogger("cdk_dask")


def write_back(
    folder: PathLike,
    *,
    dry_run: bool = False,
    undo: bool = False,
    confidence: float | None = None,
    put_back: bool = False,
    own_tree: bool = False,
) -> KeywordChanges:
    """Merge the keywords of the run in `folder` into XMP sidecars beside its photos. No picture is changed.

    An assigned concept goes if its score is at least `confidence`: by default 0.9, or 0.95 for a tagged
    photo. An earlier keyword of this run is withdrawn if it no longer would. `put_back` adds keywords again
    that a person has removed. `own_tree` files each in the owner's own branch too.
    `undo` takes the last write-back back instead. `dry_run` only says what would change.
    """
    given = {"confidence": confidence is not None, "put-back": put_back, "own-tree": own_tree}
    if undo and any(given.values()):
        raise InputError(f"--{max(given, key=given.__getitem__)} has no effect with --undo")
    if confidence is not None and not 0 <= confidence <= 1:
        raise InputError(f"the confidence must be from 0 to 1, not {confidence}")
    place = _run_folder(folder)
    collection, journal = Collection(place.path("collection")), Journal(place.folder / JOURNAL)
    if not collection.picture_folders:
        raise InputError(f"{place.folder} was not made from --images, so it has no photos to write to")
    if undo and not journal.steps():
        raise InputError(f"{place.folder} has no write-back to undo")
    listed, pictures = _listed(collection.picture_folders), PictureFiles(collection)
    pictures.check_own()
    files = PhotoFolders({root.prefix: root for root in listed})
    with nullcontext() if dry_run else Claim(journal.folder):
        if undo:
            return undo_keywords(
                files, _assignments(listed, pictures, [()] * len(collection))[0], journal, dry_run
            )
        place.check_current()
        run = place.open()
        assignments, rows = _assignments(
            listed, pictures, _keywords(run, confidence, refused_keywords(folder))
        )
        if unknown := rows.count(-1):
            log.info("%s photos are new, edited or unreadable, and wait for the next run", f"{unknown:,}")
        words = {word_mark(as_keyword(concept.levels)) for concept in run.model.by_concept("concepts")}
        name = _name_of_run(journal.folder, collection.picture_folders[0], save=not dry_run)
        changes = write_keywords(
            files, assignments, Author(name, journal, words, put_back, own_tree), dry_run
        )
    ids = (each.seen.id for each in assignments)
    changes.keys = {
        id: int(collection.keys[row]) for id, row in zip(ids, rows, strict=True) if id in changes.added
    }
    return changes


def can_undo(folder: PathLike) -> bool:
    """Whether the run in `folder` has a write-back to take back."""
    return any(step.left is None for step in Journal(Folder.at(folder) / JOURNAL).steps())


def refused_keywords(folder: PathLike) -> dict[str, list[int]]:
    """By keyword: the keys of the pictures that the run in `folder` never gives it to."""
    return _saved(Folder.at(folder) / JOURNAL, _REFUSED, dict[str, list[int]]) or {}


def refuse_keywords(folder: PathLike, pairs: Iterable[tuple[int, str]], refused: bool = True) -> None:
    """Never write these `pairs` of a picture's key and a keyword; or, if not `refused`, allow them again."""
    journal = _run_folder(folder).folder / JOURNAL
    with Claim(journal):
        found = {keyword: set(keys) for keyword, keys in refused_keywords(folder).items()}
        for key, keyword in pairs:
            keys = found.setdefault(keyword, set())
            keys.add(int(key)) if refused else keys.discard(int(key))
        kept = {keyword: keys for keyword, keys in found.items() if keys}
        journal.write(_REFUSED, msgspec.json.encode(kept, order="deterministic"), synced=True)


def confident(annotations: Annotations, tagged: np.ndarray, confidence: float | None) -> Annotations:
    """The `annotations`, less scores below `confidence`. Its default depends on which images are `tagged`."""
    least = (
        np.where(tagged, TAGGED_CONFIDENCE, UNTAGGED_CONFIDENCE)[:, None]
        if confidence is None
        else confidence
    )
    return replace(annotations, assigned=annotations.assigned & (annotations.scores >= least))


def _run_folder(folder: PathLike) -> RunFolder:
    _check_local(folder)
    place = RunFolder(folder)
    if place.record is None:
        raise InputError(f"{place.folder} is not a folder that `run` has written")
    return place


def _check_local(folder: PathLike) -> None:
    if not Folder.at(folder).is_local:
        raise InputError(f"write-back works only on local or mounted folders, not on {label_of(folder)}")


def _listed(roots: Sequence[Root]) -> dict[Root, list[PhotoFile]]:
    """The photos of those `roots` that are there."""
    listed = {}
    for root in roots:
        _check_local(root)
        with suppress(NoImages):
            listed[root] = list_images(root)
            if listed[root][0].offset is not None:
                raise InputError(f"{root} holds its pictures in shards, which can have no sidecars")
    if away := " and ".join(root for root in roots if root not in listed):
        said = f"The run's photos were in {away}, which has no images now. Check that the disk is mounted."
        if not listed:
            raise InputError(f"{said} If they have moved, repeat the `run` with their new place as --images")
        log.warning("%s", said)
    log.info("The run's photos are in %s", " and ".join(listed))
    return listed


def _keywords(run: Run, confidence: float | None, refused: Mapping[str, list[int]]) -> list[list[str]]:
    """What each of the `run`'s pictures should get."""
    concepts = _concepts_now(run)
    report(held := held_back(run.collection, concepts))
    keywords = {concept.name: as_keyword(concept.levels) for concept in concepts if concept.name not in held}
    barred = {(key, word_mark(keyword)) for keyword, keys in refused.items() for key in keys}
    found: list[list[str]] = []
    tagged, keys, unsure = run.collection.tags.tagged, run.scores.keys.tolist(), 0
    for block in run.scores.blocks():
        rows = slice(len(found), len(found) + len(block))
        kept = confident(block, tagged[rows], confidence)
        unsure += int(block.assigned.sum() - kept.assigned.sum())
        for key, names in zip(keys[rows], kept.assigned_lists(), strict=True):
            wanted = dict.fromkeys(keywords[name] for name in names if leaf(keywords.get(name, "")))
            found.append([keyword for keyword in wanted if (key, word_mark(keyword)) not in barred])
    if unsure:
        log.info("%s assigned concepts are not sure enough to write; see --confidence", f"{unsure:,}")
    return found


def _concepts_now(run: Run) -> list[Concept]:
    """Taking concepts off the list, or marking them, needs no new scores. Any other change does."""
    scored: list[Concept] = run.model.by_concept("concepts")
    if run.concept_file is None:
        return scored
    advice = "Repeat the `run`, then write back"
    try:
        listed = read_concepts(run.concept_file)
    except InputError as error:
        raise InputError(f"{str(error).rstrip('.')}. {advice}") from None
    known = {replace(concept, write=None) for concept in scored}
    if changed := [c.name for c in listed if c.write is not False and replace(c, write=None) not in known]:
        raise InputError(f"{run.concept_file} has changed since the run, as at {changed[0]!r}. {advice}")
    if dropped := len({concept.levels for concept in scored} - {concept.levels for concept in listed}):
        log.info(
            "%s concepts have left %s since the run, and are not written", f"{dropped:,}", run.concept_file
        )
    return listed


def _assignments(
    listed: Mapping[Root, list[PhotoFile]], pictures: PictureFiles, keywords: Sequence[Sequence[str]]
) -> tuple[list[Assignment], list[int]]:
    """A photo gets the keywords of its picture, wherever it has moved since the run. With each one's row."""
    seen, found, rows = pictures.sightings(range(len(keywords))), [], []
    for root, photos in listed.items():
        for photo, row in zip(photos, pictures.find(root, photos), strict=True):
            id = root.prefix + photo.id
            rows.append(row)
            if row < 0:
                found.append(Assignment(photo, Sighting(id, "unknown"), None))
            else:
                found.append(Assignment(photo, seen[row]._replace(id=id), keywords[row], pictures.tags(row)))
    return found, rows


def _name_of_run(journal: Folder, photos: str, save: bool) -> str:
    """What the sidecars call this run: where its folder first lay, seen from the `photos`.

    So a folder that is deleted and made again is the same run, and so is one that has moved, or was copied
    along with the photos. A second copy beside the same photos is another.
    """
    here = way = str(journal)
    with suppress(ValueError):  # on another Windows drive
        way = os.path.relpath(here, photos).replace(os.sep, "/")
    saved = _saved(journal, _AUTHOR, tuple[str, str, str])
    name, was, old_way = saved or (mark(way), here, way)
    if was != here and way != old_way and Folder.at(was).read(_AUTHOR) == journal.read(_AUTHOR):
        name = mark(way)
    if save and saved != (name, here, way):
        journal.write(_AUTHOR, msgspec.json.encode((name, here, way)), synced=True)
    return name


def _saved(journal: Folder, name: str, kind: Any) -> Any:
    try:
        return None if (content := journal.read(name)) is None else msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{journal / name} is damaged ({error}). Restore it from a backup, or delete it"
        ) from None
