"""Bringing all the sidecars of an archive in line with a run's keywords, and taking that back."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from cdk_dask.archive.ledger import Ledger, LedgerEntry, followed, renamed
from cdk_dask.archive.photos import PhotoFile
from cdk_dask.archive.raw import RAW_EXTENSIONS
from cdk_dask.archive.sidecar import sidecar_names
from cdk_dask.archive.sidecar_files import PhotoFolders, UnusableSidecar
from cdk_dask.archive.sidecar_journal import Journal, JournalStep, PhotoChange, SidecarEdit
from cdk_dask.archive.sidecar_plan import Assignment, Author, plan_change
from cdk_dask.archive.xmp_fields import parse_xmp

EDITED_SINCE = "its sidecar was edited since"
_PHOTOS_A_RECORD = 256


@dataclass(repr=False)
class KeywordChanges:
    """By photo: the keywords `added`, `withdrawn`, and `held` back as removed; or why it was `left`."""

    added: dict[str, list[str]] = field(default_factory=dict)
    withdrawn: dict[str, list[str]] = field(default_factory=dict)
    held: dict[str, list[str]] = field(default_factory=dict)
    left: dict[str, str] = field(default_factory=dict)
    sidecars: int = 0  # the number of files changed
    dry_run: bool = False
    protected: int = 0  # the photos that a dry run shows, but whose sidecars could not be written
    keys: dict[str, int] = field(default_factory=dict)  # of the photos in `added`

    def by_keyword(self) -> dict[str, list[int]]:
        """The keys of the pictures that get each keyword, the commonest keyword first."""
        found = defaultdict(list)
        for id, key in self.keys.items():
            for keyword in self.added[id]:
                found[keyword].append(key)
        return dict(sorted(found.items(), key=lambda pair: -len(pair[1])))

    def note(self, id: str, added: list[str], withdrawn: list[str], held: list[str], sidecars: int) -> None:
        for found, words in ((self.added, added), (self.withdrawn, withdrawn), (self.held, held)):
            if words:
                found[id] = list(dict.fromkeys(found.get(id, []) + words))
        self.sidecars += sidecars

    def __repr__(self) -> str:
        changes = ", ".join(
            f"{sum(map(len, words.values())):,} keywords {verb} {len(words):,} photos"
            for verb, words in (("added to", self.added), ("withdrawn from", self.withdrawn))
            if words
        )
        held = sum(map(len, self.held.values()))
        return (
            f"{'Would change' if self.dry_run else 'Changed'} {self.sidecars:,} sidecars"
            + (f": {changes}." if changes else ".")
            + (f" {len(self.left):,} photos left as they are." if self.left else "")
            + (f" {self.protected:,} of the photos are write-protected." if self.protected else "")
            + (
                f" {held:,} keywords are held back, since someone removed them; --put-back adds them."
                * bool(held)
            )
        )


def write_keywords(
    files: PhotoFolders, assignments: Sequence[Assignment], author: Author, dry_run: bool = False
) -> KeywordChanges:
    """Give the photos their `assignments`, as one step in the `author`'s journal."""
    step, result, saved = author.journal.step_to_write(), KeywordChanges(dry_run=dry_run), files.read_ledger()
    if not dry_run:
        _tidy_after_crash(files, step)
    ledger, moved = renamed(saved, [each.seen for each in assignments])
    shared = _shared_sidecars(files, assignments)
    for first in range(0, len(assignments), _PHOTOS_A_RECORD):
        changes = []
        for each in assignments[first : first + _PHOTOS_A_RECORD]:
            id = each.seen.id
            if each.keywords is None or not (each.keywords or each.photo.companions or id in ledger):
                continue
            try:
                names = _own_sidecars(each, shared)
                change = plan_change(files, each, names, ledger.get(id), id in moved, author)
                for edit in change.edits:
                    if edit.name in shared and not _is_short(edit.name, each):
                        raise UnusableSidecar(f"{edit.name} is linked to another picture's sidecar")
                try:
                    for edit in change.edits:
                        files.check_writable(edit.name, deleting=edit.after is None)
                except UnusableSidecar:
                    if not dry_run:
                        raise
                    result.protected += 1
                changes.append((each, change))
            except (UnusableSidecar, OSError) as error:
                result.left[id] = getattr(error, "strerror", None) or str(error)
        if not dry_run and (editing := [change for _, change in changes if change.edits]):
            step.record(editing)
        for each, change in changes:
            try:
                _apply(files, each, [] if dry_run else change.edits)
            except UnusableSidecar as error:
                result.left[change.id] = str(error)
                continue
            result.note(change.id, change.added, change.withdrawn, change.held, len(change.edits))
            if (entry := change.entry_after).ever or entry.refused or entry.theirs:
                ledger[change.id] = entry if entry.ever or entry.refused else replace(entry, look="")
            else:
                ledger.pop(change.id, None)
    if not dry_run:
        result.left |= files.write_ledger(saved, ledger)
        step.finish()
    return result


def undo_keywords(
    files: PhotoFolders, photos: Sequence[Assignment], journal: Journal, dry_run: bool = False
) -> KeywordChanges:
    """Take back what an earlier undo had to leave, if any of it can be now; or else the last write-back."""
    result, saved, earlier = KeywordChanges(dry_run=dry_run), files.read_ledger(), {}
    ledger, _ = renamed(saved, [each.seen for each in photos])
    tried = []
    for step in reversed(journal.steps()):
        if is_fresh := step.left is None:
            if result.sidecars:
                break
            earlier, result.left = result.left, {}
        if not dry_run and step.is_open:
            _tidy_after_crash(files, step)
        tried.append((step, _undo_step(files, photos, step, ledger, result)))
        if is_fresh:
            break
    result.left = {id: why for id, why in earlier.items() if why != EDITED_SINCE} | result.left
    if not dry_run:
        result.left |= files.write_ledger(saved, ledger)
        files.remove_drafts(
            edit.name for step, _ in tried for change in step.changes() for edit in change.edits
        )
        for step, left in tried:
            step.keep_only(left)
    return result


def _undo_step(
    files: PhotoFolders,
    photos: Sequence[Assignment],
    step: JournalStep,
    ledger: Ledger,
    result: KeywordChanges,
) -> list[int]:
    """Returns the numbers of the changes that are left."""
    names = followed({c.id: c.entry_after for c in step.changes()}, [each.seen for each in photos])
    now, todo, left = {names[each.seen.id]: each for each in photos if each.seen.id in names}, step.left, []
    for number, change in enumerate(step.changes(backwards=True)):
        if todo is not None and number not in todo:
            continue
        found = now.get(change.id)
        id = found.seen.id if found else change.id
        try:
            edits = [_moved(files, edit, change.id, id) for edit in change.edits]
            contents = [_unpadded(files.read(edit.name), edit) for edit in edits]
            if not found and None in contents:
                raise UnusableSidecar("it is not there. If its disk is away, repeat --undo when that is back")
            if any(c not in (e.before, e.after) for c, e in zip(contents, edits, strict=True)):
                raise UnusableSidecar(EDITED_SINCE)
            edits = [edit for edit in edits if files.read(edit.name) != edit.before]
            for edit in edits:
                files.check_writable(edit.name, deleting=edit.before is None)
            for edit in [] if result.dry_run else edits:
                _restore(files, edit, id)
        except UnusableSidecar as error:
            result.left[id] = str(error)
            left.append(number)
            continue
        if edits:
            result.note(id, change.withdrawn, change.added, [], len(edits))
        if entry := _entry_after_undo(change, found and found.photo, ledger.pop(id, None)):
            ledger[id] = entry
    return left


def _shared_sidecars(files: PhotoFolders, assignments: Sequence[Assignment]) -> set[str]:
    """Those that are one file for several pictures, by their name or through a link."""
    users = defaultdict(list)
    for each in assignments:
        for id in (each.start + file.id for file in each.photo.companions if file.is_a(".xmp")):
            with suppress(OSError):
                status = files.path(id).stat()
                users[(status.st_dev, status.st_ino) if status.st_ino else id].append((id, each.seen.digest))
    return {id for found in users.values() if len({digest for _, digest in found}) > 1 for id, _ in found}


def _own_sidecars(each: Assignment, shared: set[str]) -> list[str]:
    """An `a.xmp` that several pictures share is the raw file's, as Adobe has it, or else nobody's."""
    is_raw = any(file.is_a(RAW_EXTENSIONS) for file in (each.photo, *each.photo.companions))
    names = sidecar_names(each.photo)
    return [n for n in names if is_raw or not (_is_short(each.start + n, each) and each.start + n in shared)]


def _is_short(name: str, each: Assignment) -> bool:
    return name[: -len(".xmp")] == each.start + each.photo.stem


def _apply(files: PhotoFolders, each: Assignment, edits: Sequence[SidecarEdit]) -> None:
    """Make one photo's `edits`, unless one of its sidecars has changed since it was read."""
    for edit in edits:
        if files.read(edit.name) not in (edit.before, edit.after):
            raise UnusableSidecar(f"{edit.name} was saved by another program meanwhile")
    short = [each.start + file.id for file in each.photo.companions if _is_short(each.start + file.id, each)]
    for edit in edits:
        files.put(edit.name, edit.after, [edit.name[: -len(".xmp")], *short])


def _restore(files: PhotoFolders, edit: SidecarEdit, picture: str) -> None:
    files.put(edit.name, edit.before, [picture])
    if edit.before is not None:
        with suppress(OSError):  # Only its owner may set a file's time.
            os.utime(files.path(edit.name), (edit.modified, edit.modified))


def _tidy_after_crash(files: PhotoFolders, step: JournalStep) -> None:
    """Remove drafts, and put back a sidecar that was torn while it was being written in place."""
    names = []
    for change in step.changes():
        for edit in change.edits:
            names.append(edit.name)
            with suppress(UnusableSidecar):
                now = edit.before and edit.after and files.read(edit.name)
                if now and now not in (edit.before, edit.after) and _is_torn(now, edit):
                    _restore(files, edit, change.id)
    files.remove_drafts(names)


def _is_torn(content: bytes, edit: SidecarEdit) -> bool:
    """Whether it is no XML, and each of its bytes is from before, from after, or padding."""
    before, after = ((each or b"").ljust(len(content)) for each in (edit.before, edit.after))
    return parse_xmp(content) is None and all(c in (b, a, 0) for c, b, a in zip(content, before, after))  # noqa: B905


def _unpadded(content: bytes | None, edit: SidecarEdit) -> bytes | None:
    """A write in place that was cut short may have left spaces at the end."""
    versions = (each for each in (edit.before, edit.after) if content and each)
    return next((each for each in versions if content and each.rstrip() == content.rstrip()), content)


def _moved(files: PhotoFolders, edit: SidecarEdit, was: str, now: str) -> SidecarEdit:
    """The `edit` under its sidecar's name now that the photo `was` is `now`, unless that stayed behind."""
    if edit.name.startswith(was):
        name = now + edit.name.removeprefix(was)
    else:
        name = now.rpartition(".")[0] + edit.name.removeprefix(was.rpartition(".")[0])
    with suppress(UnusableSidecar):
        if name != edit.name and edit.after and files.read(name) != edit.after == files.read(edit.name):
            return edit
    return replace(edit, name=name)


def _entry_after_undo(
    change: PhotoChange, photo: PhotoFile | None, current: LedgerEntry | None
) -> LedgerEntry | None:
    """Later refusals stay. So do our keywords if the picture has changed: they may be inside it now."""
    before, after = change.entry_before, change.entry_after
    entry = before or replace(after, written=(), ever=(), refused=(), sidecars=(), filed=())
    if photo and (photo.size, photo.modified) != (after.size, after.modified):
        entry = replace(entry, ever=after.ever, filed=after.filed)
    if later := set(current.refused if current else ()) - set(after.refused):
        entry = replace(entry, refused=tuple(sorted({*entry.refused, *later})))
    return entry if before or entry.ever or entry.refused else None
