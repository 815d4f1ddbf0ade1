"""Which keywords of ours one photo should have, and the edits to its sidecars that this takes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cdk_dask.archive import xmp_fields as xmp
from cdk_dask.archive.identity import Sighting
from cdk_dask.archive.keywords import KeywordSource, read_sources
from cdk_dask.archive.ledger import LedgerEntry, word_mark
from cdk_dask.archive.photo_text import photo_text
from cdk_dask.archive.photos import PhotoFile
from cdk_dask.archive.sidecar import OurKeywords, Sidecar
from cdk_dask.archive.sidecar_files import PhotoFolders, UnusableSidecar
from cdk_dask.archive.sidecar_journal import Journal, PhotoChange, SidecarEdit
from cdk_dask.archive.sidecar_note import mark
from cdk_dask.matching.twins import has_word
from cdk_dask.readers.our_keywords import KEYWORD_ROOT, below_root, leaf, spelling
from cdk_dask.store import FORMAT


class Assignment(NamedTuple):
    photo: PhotoFile  # below its own folder
    seen: Sighting  # with its id among all the folders
    keywords: Sequence[str] | None  # None for a picture that the run has not seen
    tags: Sequence[str] = ()  # the photo's own, when the run read it

    @property
    def start(self) -> str:
        return self.seen.id.removesuffix(self.photo.id)


@dataclass(frozen=True)
class Author:
    """The run that writes back."""

    name: str
    journal: Journal
    words: Collection[str]  # the `word_mark` of each of its concepts
    put_back: bool = False
    own_tree: bool = False

    def may_withdraw(self, keyword: str) -> bool:
        """For a keyword of which no note says who wrote it."""
        return word_mark(keyword) in self.words or leaf(keyword) in self.journal.keywords


def plan_change(
    files: PhotoFolders,
    assignment: Assignment,
    names: Sequence[str],
    entry: LedgerEntry | None,
    has_moved: bool,
    author: Author,
) -> PhotoChange:
    """The change to the photo's sidecars of these `names`. `entry` is what the ledger has on its picture."""
    (photo, seen, believed, _), start = assignment, assignment.start
    folder, believed = files.roots[start], believed or ()
    known, sources = (
        entry or LedgerEntry(seen.digest, photo.size, photo.modified),
        read_sources(folder, photo),
    )
    pictures = [source for source in sources if not source.is_sidecar]
    sidecars = {source.file.id: source for source in sources if source.file.id in names}
    for name, source in sidecars.items():
        if not source.is_whole:
            cause = "cannot be read" if source.content is None else "is damaged, too large, or not XMP"
            raise UnusableSidecar(f"{start}{name} {cause}")
    embedded = set().union(*(source.keywords.ours for source in pictures))
    present = set().union(*(source.keywords.ours for source in sidecars.values()))

    tags = [tag for source in sources for tag in source.keywords.tags]
    theirs = {word_mark(spelling(tag)) for tag in tags}
    removed = set(_removed(assignment, [*pictures, *sidecars.values()], known, has_moved, present))
    deleted = _deleted_own(assignment, folder, known, theirs)
    refused = {word_mark(word): leaf(word) for word in (*known.refused, *removed, *deleted)}
    for keyword in believed if author.put_back else ():
        refused.pop(word_mark(keyword), None)
    new = [keyword for keyword in believed if not has_word(tags, leaf(keyword))]

    runs = {}
    for keyword in sorted(present if sidecars else embedded):
        writers = set().union(*(s.note.runs.get(mark(keyword), ()) for s in sidecars.values() if s.note))
        if writers - {author.name} if writers else not author.may_withdraw(keyword):
            runs[keyword] = writers - {author.name}
    runs |= {keyword: runs.get(keyword, set()) | {author.name} for keyword in new}
    runs = {keyword: writers for keyword, writers in runs.items() if word_mark(keyword) not in refused}
    filed = {keyword for keyword in runs if author.own_tree and keyword in new}
    filed |= {
        keyword for keyword in runs for s in sidecars.values() if s.note and mark(keyword) in s.note.filed
    }
    ours = OurKeywords(runs, filed, removed, mark(seen.digest))

    edits, holding = [], []
    for name in names:
        ending, there = name.removeprefix(photo.stem), sidecars.get(name)
        is_old = bool(there and not there.note and (known.digest, ending) in author.journal.made_by_0_2)
        sidecar = Sidecar(name, sources, is_old)
        if there is None and not any(runs.values()):
            continue
        if there is None and not all(picture.is_whole for picture in sidecar.pictures):
            raise UnusableSidecar(f"the metadata inside it cannot be read, and {start}{name} would hide that")
        holding += [ending] if runs else []
        if there is None or runs or there.keywords.ours or there.note or sidecar.needs_repair:
            content, is_needless = sidecar.with_keywords(ours)
            after = None if is_needless and not files.is_linked(start + name) else content
            if there is None or after != there.content:
                before, modified = (there.content, there.file.modified) if there else (None, 0)
                edits.append(SidecarEdit(start + name, before, after, modified))

    written = {keyword for keyword in runs if keyword in new or keyword in known.written}
    entry_after = LedgerEntry(
        seen.digest,
        photo.size,
        photo.modified,
        written=tuple(sorted(written)),
        ever=tuple(sorted({*known.ever, *present, *embedded, *runs})),
        refused=tuple(sorted(refused.values())),
        embedded=tuple(sorted(embedded)),
        sidecars=tuple(holding),
        look=seen.look,
        filed=tuple(sorted({*known.filed, *filed})),
        theirs=tuple(
            sorted({*filter(author.words.__contains__, theirs), *known.theirs} - {*map(word_mark, deleted)})
        ),
    )
    added = [leaf(k) for k in new if k in runs and (k not in present or k in removed)]
    withdrawn, held = sorted(map(leaf, present - runs.keys())), [leaf(k) for k in new if k not in runs]
    return PhotoChange(seen.id, edits, added, withdrawn, entry, entry_after, held, FORMAT)


def _removed(
    assignment: Assignment,
    sources: Sequence[KeywordSource],
    known: LedgerEntry,
    has_moved: bool,
    present: set[str],
) -> Iterator[str]:
    """Our keywords that a person has taken out of one of the `sources`. A lost sidecar says nothing."""
    photo, ours = assignment.photo, {*known.ever, *present, *(assignment.keywords or ())}
    for source in sources:
        note, has_ours = source.note, bool(source.keywords.ours)
        expected: Collection[str] = ()
        if not source.is_sidecar and (photo.size, photo.modified) == (known.size, known.modified):
            continue  # What was copied into the picture has been looked at before.
        if note:  # Unless it is for this picture, the sidecar has come from another.
            is_own = note.picture in (mark(known.digest), mark(assignment.seen.digest))
            expected = [keyword for keyword in ours if is_own and mark(keyword) in note.runs]
        elif not source.is_sidecar:
            expected = (known.embedded or known.written) if has_ours else ()
        elif source.content and source.ending in known.sidecars and (has_ours or not has_moved):
            expected = known.written
        yield from (keyword for keyword in expected if not _holds(source, keyword))


def _holds(source: KeywordSource, keyword: str) -> bool:
    """Whether it is in every keyword field. Each program takes a keyword out of its own fields only."""
    fields = source.fields
    trees = [field for field in (xmp.LIGHTROOM, xmp.DIGIKAM) if field in fields]
    is_flattened = all(KEYWORD_ROOT in fields[field] for field in trees)
    if is_flattened or not source.is_sidecar:
        return keyword in source.keywords.ours or leaf(keyword) in source.keywords.tags
    # Taking out a field's last keyword takes the field too. If more was in it, a program has dropped it.
    is_one_gone = len(trees) == 1 and not (
        source.note and source.note.lacks_tags_list and xmp.LIGHTROOM in trees
    )
    if is_one_gone and not source.lists.get(xmp.SUBJECT):
        return False
    places = [{below_root(field.levels(value)) for value in fields[field]} for field in trees]
    if source.note and mark(keyword) in source.note.filed:
        places += [{"|".join(field.levels(value)) for value in fields[field]} for field in trees]
    if xmp.SUBJECT in fields or not source.keywords.paths:
        places.append({keyword} if leaf(keyword) in map(spelling, fields.get(xmp.SUBJECT, ())) else set())
    return all(keyword in place for place in places)


def _deleted_own(assignment: Assignment, folder: str, known: LedgerEntry, theirs: set[str]) -> list[str]:
    """Concepts that were a person's own keywords and are no longer. They must not come back as ours."""
    had = {word_mark(spelling(tag)) for tag in assignment.tags} - theirs
    if any(
        word_mark(keyword) in had for keyword in assignment.keywords or ()
    ):  # It may be from a label file.
        had -= {word_mark(spelling(tag)) for tag in photo_text(folder, assignment.photo).tags}
    had |= set(known.theirs) - theirs
    return [k for k in assignment.keywords or () if word_mark(k) in had and k not in known.written]
