"""Bringing a whole photo folder's sidecars in line with a set of keywords, and taking that back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from cdk_dask.archive.identity import Sighting
from cdk_dask.archive.ledger import KEYWORD_LEDGER, LedgerEntry, followed, renamed
from cdk_dask.archive.photos import PhotoFile
from cdk_dask.archive.sidecar_journal import JournalStep, PhotoFolder
from cdk_dask.archive.sidecar_plan import PhotoChange, UnusableSidecar, plan_change
from cdk_dask.store import Folder

_PHOTOS_A_RECORD = 256


class Assignment(NamedTuple):
    photo: PhotoFile
    seen: Sighting
    concepts: Sequence[str] | None  # None for a picture that the run has not seen


@dataclass(repr=False)
class KeywordChanges:
    """By photo: the keywords `added` and `withdrawn`, or why it was `left` as it was."""

    added: dict[str, list[str]] = field(default_factory=dict)
    withdrawn: dict[str, list[str]] = field(default_factory=dict)
    left: dict[str, str] = field(default_factory=dict)
    sidecars: int = 0  # the number of files changed
    dry_run: bool = False

    def note(self, change: PhotoChange, reverse: bool = False) -> None:
        gained, lost = (change.withdrawn, change.added) if reverse else (change.added, change.withdrawn)
        self.added |= {change.id: gained} if gained else {}
        self.withdrawn |= {change.id: lost} if lost else {}
        self.sidecars += len(change.edits)

    def __repr__(self) -> str:
        changes = ", ".join(
            f"{sum(map(len, words.values())):,} keywords {verb} {len(words):,} photos"
            for verb, words in (("added to", self.added), ("withdrawn from", self.withdrawn))
            if words
        )
        return (
            f"{'Would change' if self.dry_run else 'Changed'} {self.sidecars:,} sidecars"
            + (f": {changes}." if changes else ".")
            + (f" {len(self.left):,} photos left as they are." if self.left else "")
        )


def write_keywords(
    folder: str,
    assignments: Sequence[Assignment],
    journal: Folder,
    dry_run: bool = False,
    put_back: bool = False,
) -> KeywordChanges:
    """Give photos below `folder` their `assignments`, as one more step in the `journal`.

    `dry_run` writes nothing. `put_back` adds keywords again that a person has removed.
    """
    if not dry_run and (last := JournalStep.last(journal)) and not last.is_finished:
        undo_keywords(folder, assignments, journal)
    files, step, result = PhotoFolder(folder), JournalStep.next(journal), KeywordChanges(dry_run=dry_run)
    ledger = renamed(files.read_ledger(), [each.seen for each in assignments])
    for start in range(0, len(assignments), _PHOTOS_A_RECORD):
        changes = []
        for photo, seen, concepts in assignments[start : start + _PHOTOS_A_RECORD]:
            if concepts is None:
                continue
            try:
                change = plan_change(folder, photo, seen, concepts, ledger.get(photo.id), put_back)
                files.check_writable(change.edits)
                changes.append(change)
            except UnusableSidecar as error:
                result.left[photo.id] = str(error)
        if not dry_run and (editing := [change for change in changes if change.edits]):
            step.record(editing)
        for change in changes:
            try:
                files.apply([] if dry_run else change.edits)
            except UnusableSidecar as error:
                result.left[change.id] = str(error)
                continue
            result.note(change)
            if change.entry_after.ever:
                ledger[change.id] = change.entry_after
    if not dry_run:
        files.write_ledger(ledger)
        step.finish()
    return result


def undo_keywords(
    folder: str, photos: Sequence[Assignment], journal: Folder, dry_run: bool = False
) -> KeywordChanges:
    """Take the `journal`'s last step back for the `photos` below `folder`, but for sidecars edited since.

    `dry_run` writes nothing.
    """
    files, step, result = PhotoFolder(folder), JournalStep.last(journal), KeywordChanges(dry_run=dry_run)
    if step is None:
        return result
    ledger, touched = renamed(files.read_ledger(), [each.seen for each in photos]), {KEYWORD_LEDGER}
    if not dry_run:
        step.reopen()
    for photo, change in _located(photos, step):
        touched |= {edit.name for edit in change.edits}
        now = [files.read(edit.name) for edit in change.edits]
        if any(
            content not in (edit.before, edit.after) for content, edit in zip(now, change.edits, strict=True)
        ):
            result.left[change.id] = "its sidecar was edited since"
            continue
        if now != [edit.before for edit in change.edits]:
            result.note(change, reverse=True)
        for edit in [] if dry_run else change.edits:
            files.restore(edit)
        ledger.pop(change.id, None)
        if entry := _entry_after_undo(change, photo):
            ledger[change.id] = entry
    if not dry_run:
        files.write_ledger(ledger)
        files.remove_drafts(touched)
        step.place.remove()
    return result


def _located(
    photos: Sequence[Assignment], step: JournalStep
) -> Iterator[tuple[PhotoFile | None, PhotoChange]]:
    """Each change's photo if it is still there, and the change under today's names."""
    names = followed({c.id: c.entry_after for c in step.changes()}, [each.seen for each in photos])
    now = {names[photo.id]: photo for photo, *_ in photos if photo.id in names}
    for change in step.changes():
        if photo := now.get(change.id):
            stem = len(change.id.rpartition(".")[0])
            edits = [replace(edit, name=photo.stem + edit.name[stem:]) for edit in change.edits]
            change = replace(change, id=photo.id, edits=edits)
        yield photo, change


def _entry_after_undo(change: PhotoChange, photo: PhotoFile | None) -> LedgerEntry | None:
    """A picture that has changed may have had our keywords copied into it, so they stay known."""
    after = change.entry_after
    if photo is None or (photo.size, photo.modified) == (after.size, after.modified):
        return change.entry_before
    return replace(change.entry_before or replace(after, written=(), sidecars=()), ever=after.ever)
