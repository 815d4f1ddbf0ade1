"""A photo's files as sources of metadata: the picture, its raw twin and its sidecars."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from lxml import etree

from cdk_dask.archive import xmp_fields as xmp
from cdk_dask.archive.embedded import read_embedded
from cdk_dask.archive.ledger import Recollection
from cdk_dask.archive.photos import PhotoFile, read_small
from cdk_dask.archive.raw import RAW_EXTENSIONS
from cdk_dask.archive.sidecar_note import Note, mark, path_mark, property_mark, read_note
from cdk_dask.archive.xmp_editing import properties
from cdk_dask.archive.xmp_fields import Fields
from cdk_dask.readers.our_keywords import KEYWORD_ROOT, Keywords, Memory, sort_keywords, spelling
from cdk_dask.readers.sources import PathLike


@dataclass
class KeywordSource:
    """`fields` and `keywords` leave out what we copied from a source that is still there to be read."""

    file: PhotoFile
    ending: str  # what follows the photo's stem in its name, such as `.jpg.xmp`
    content: bytes | None  # a sidecar's, if it can be read
    root: etree._Element | None  # None for a sidecar that is empty or damaged
    is_whole: bool  # whether all of its XMP could be read
    fields: Fields
    note: Note | None
    keywords: Keywords
    lists: Fields  # people's values in each keyword field that it has, copies too

    @property
    def is_sidecar(self) -> bool:
        return self.file.is_a(".xmp")

    @cached_property
    def marks(self) -> set[str]:
        return marks_of(self.lists)

    @cached_property
    def details(self) -> dict[str, etree._Element]:
        return details_of(self.root)


def read_sources(folder: PathLike, photo: PhotoFile) -> list[KeywordSource]:
    """The `photo` below `folder`, its raw twin and its sidecars."""
    files = (photo, *(file for file in photo.companions if file.is_a((*RAW_EXTENSIONS, ".xmp"))))
    sources, ledger = [_opened(folder, photo, file) for file in files], Recollection(folder, photo)
    filed = set().union(*(source.note.filed for source in sources if source.note))
    for source in sources:
        _sort(source, filed, ledger)
    for source in sources:
        if source.is_sidecar and source.note:
            _leave_out_copies(source, source.note, sources)
    return sources


def read_sidecar(folder: PathLike, file: str | PhotoFile) -> bytes | None:
    """The `file` below `folder`, or just enough to show that it is too large. None if it cannot be read."""
    return read_small(folder, file, xmp.MAX_XMP_BYTES)


def marks_of(lists: Fields) -> set[str]:
    """Of each keyword in the `lists`, and of its last level."""
    paths = [field.levels(value) for field, values in lists.items() for value in values]
    return {path_mark(part) for path in paths for part in (path, path[-1:])}


def details_of(root: etree._Element | None) -> dict[str, etree._Element]:
    """All properties but the keywords and our notes, by the mark of each one's tag."""
    apart = (*xmp.KEYWORD_FIELDS, xmp.NOTE, xmp.COPIED)
    return {mark(tag): found for tag, found in properties(root).items() if xmp.BY_TAG.get(tag) not in apart}


def outdated_copies(note: Note, sources: Iterable[KeywordSource]) -> set[str]:
    """The marks of our copies of keywords that a person has since deleted where they came from.

    A file that has gone, or has lost all its keywords, says nothing: the copy may be the last.
    """
    origins = [source for source in sources if source.ending in note.keywords]
    were = set().union(*(note.keywords[source.ending] for source in origins if source.lists))
    return (note.copied & were).difference(*(source.marks for source in origins))


def _opened(folder: PathLike, photo: PhotoFile, file: PhotoFile) -> KeywordSource:
    content = None
    if file.is_a(".xmp"):
        root = xmp.parse_xmp(content) if (content := read_sidecar(folder, file)) else None
        root = None if root is None or xmp.graph_of(root) is None else root
        fields, is_whole = xmp.read_fields(root), root is not None or content == b""
    else:
        root, fields, is_whole = read_embedded(folder, file)
    ending, unsorted = file.id.removeprefix(photo.stem), Keywords([], [], set())
    return KeywordSource(file, ending, content, root, is_whole, fields, read_note(fields), unsorted, {})


def _sort(source: KeywordSource, filed: set[str], ledger: Recollection) -> None:
    fields, note, flat = source.fields, source.note, list[str]()
    for field in (xmp.SUBJECT, *xmp.OLDER_KEYWORDS):
        known = set(flat) - {KEYWORD_ROOT}  # Each block that has ours says so.
        flat += [word for word in fields.get(field, ()) if word not in known]
    paths = [field.levels(value) for field in xmp.HIERARCHIES for value in fields.get(field, ())]
    memory = Memory(
        ever=lambda: ledger.among(flat, withdrawn_too=not source.is_sidecar),
        written=lambda: ledger.written_in(source.ending) if source.is_sidecar else (),
        is_filed=lambda keyword: mark(keyword) in filed or (not note and keyword in ledger.filed(flat)),
        is_theirs=lambda word: note is not None and mark(word) in note.theirs,
    )
    source.keywords = found = sort_keywords(flat, paths, memory)
    theirs: dict[bool, set[tuple[str, ...]]] = {
        True: set(found.paths),
        False: {(spelling(word),) for word in found.flat},
    }
    source.lists = {
        field: [value for value in fields[field] if field.levels(value) in theirs[bool(field.separator)]]
        for field in (*xmp.KEYWORD_FIELDS, *xmp.OLDER_KEYWORDS)
        if field in fields
    }


def _leave_out_copies(sidecar: KeywordSource, note: Note, sources: Sequence[KeywordSource]) -> None:
    there = set().union(*(source.marks for source in sources if source.ending in note.keywords))
    copies, (flat, paths, ours) = (note.copied & there) | outdated_copies(note, sources), sidecar.keywords
    flat = [word for word in flat if mark(spelling(word)) not in copies]
    sidecar.keywords = Keywords(flat, [path for path in paths if path_mark(path) not in copies], ours)
    for field in xmp.CAPTIONS:
        if (caption := sidecar.details.get(tag := mark(field.tag))) is not None:
            seen = [note.details.get(s.ending, {}).get(tag) for s in sources if tag in s.details]
            if property_mark(caption) in seen:
                sidecar.fields.pop(field, None)
