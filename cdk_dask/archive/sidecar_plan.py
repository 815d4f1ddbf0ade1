"""What `write-back` should change for one photo: which sidecars, and which of our keywords."""

from collections.abc import Sequence

import msgspec

from cdk_dask.archive import xmp_fields as xmp
from cdk_dask.archive.identity import Sighting
from cdk_dask.archive.keywords import read_sidecar, read_sources, spelling
from cdk_dask.archive.ledger import LedgerEntry
from cdk_dask.archive.photos import PhotoFile
from cdk_dask.archive.raw import RAW_EXTENSIONS
from cdk_dask.archive.sidecar import as_keyword, is_editable, is_needless, merged, without_keywords
from cdk_dask.errors import InputError


class SidecarEdit(msgspec.Struct):
    name: str  # below the photo folder
    before: bytes | None  # None for no file
    after: bytes | None
    modified: float  # the file's time before


class PhotoChange(msgspec.Struct):
    id: str
    edits: list[SidecarEdit]
    added: list[str]
    withdrawn: list[str]
    entry_before: LedgerEntry | None
    entry_after: LedgerEntry


class UnusableSidecar(InputError):
    """A sidecar must be left as it is. The message names it."""


def plan_change(
    folder: str,
    photo: PhotoFile,
    seen: Sighting,
    concepts: Sequence[str],
    entry: LedgerEntry | None,
    put_back: bool,
) -> PhotoChange:
    """The change that gives the `photo` below `folder` these `concepts`.

    `seen` is the picture, and `entry` what the ledger has on it. A concept is left out if a person has
    that keyword already, or once removed ours, unless `put_back`.
    """
    known = entry or LedgerEntry(seen.digest, photo.size, photo.modified)
    names = sidecar_names(photo)
    # Read first, so that a sidecar which is saved meanwhile no longer matches and is left alone.
    contents = {name: _content(folder, photo, name) for name in names}
    sources = read_sources(folder, photo)
    present = set().union(*(source.keywords.ours for source in sources if source.file.id in names))
    embedded = set().union(*(source.keywords.ours for source in sources if not source.file.is_a(".xmp")))
    refused = set() if put_back else {*known.refused, *_removed(photo, known, contents, embedded)}
    taken = {spelling(word).casefold() for source in sources for word in (*source.keywords.tags, *refused)}
    ours = [
        word for word in dict.fromkeys(map(as_keyword, concepts)) if spelling(word).casefold() not in taken
    ]
    times = {file.id: file.modified for file in photo.companions}
    edits = []
    for name, before in contents.items():
        if ours or (before and (present or known.ever)):
            content = merged(before or first_content(folder, photo), name, sources, ours, mark=True)
            if (after := None if is_needless(content) else content) != before:
                edits.append(SidecarEdit(name, before, after, times.get(name, 0)))
    entry_after = LedgerEntry(
        seen.digest,
        photo.size,
        photo.modified,
        written=tuple(sorted(ours)),
        ever=tuple(sorted({*known.ever, *present, *ours})),
        refused=tuple(sorted(refused)),
        embedded=tuple(sorted(embedded)),
        sidecars=tuple(name.removeprefix(photo.stem) for name in names if ours),
        look=seen.look,
    )
    added = [word for word in ours if spelling(word) not in present]
    return PhotoChange(photo.id, edits, added, sorted(present - set(map(spelling, ours))), entry, entry_after)


def sidecar_names(photo: PhotoFile) -> list[str]:
    """`a.jpg.xmp`, and the same for a raw twin. For a raw file also Adobe's `a.xmp`, if there is one."""
    pictures = [photo, *(file for file in photo.companions if file.is_a(RAW_EXTENSIONS))]
    names = [_sidecar_for(photo, picture.id) or f"{picture.id}.xmp" for picture in pictures]
    adobe = _sidecar_for(photo, photo.stem) if pictures[-1].is_a(RAW_EXTENSIONS) else None
    return [*names, adobe] if adobe else names


def first_content(folder: str, photo: PhotoFile) -> bytes | None:
    """What a new sidecar of the `photo` below `folder` starts from: it will hide any `a.xmp` from Immich."""
    name = _sidecar_for(photo, photo.stem)
    content = name and read_sidecar(folder, name)
    return without_keywords(content) if content and is_editable(content) else None


def _sidecar_for(photo: PhotoFile, stem: str) -> str | None:
    return next(
        (file.id for file in reversed(photo.companions) if file.stem == stem and file.is_a(".xmp")), None
    )


def _content(folder: str, photo: PhotoFile, name: str) -> bytes | None:
    if all(file.id != name for file in photo.companions):
        return None
    content = read_sidecar(folder, name)
    if content is None:
        raise UnusableSidecar(f"{name} cannot be read")
    if content and not is_editable(content):
        raise UnusableSidecar(f"{name} is damaged, too large, or not XMP")
    return content


def _removed(
    photo: PhotoFile, known: LedgerEntry, contents: dict[str, bytes | None], embedded: set[str]
) -> set[str]:
    """Our keywords that a person has taken out. Each program takes a keyword out of its own fields only.

    A sidecar or a field that is gone altogether says nothing: a move or a simple program loses those.
    """
    holders: list[tuple[Sequence[str], set[str]]] = []  # what a place should hold, and what it does
    for name, content in contents.items():
        if content and name.removeprefix(photo.stem) in known.sidecars:
            fields = xmp.read_fields(xmp.parse_xmp(content))
            held = [_words(field, fields[field]) for field in xmp.KEYWORD_FIELDS if field in fields]
            holders += [(known.written, words) for words in held or [set()]]
    if embedded:  # They were copied into the picture, before the last write-back or since.
        holders.append((known.embedded or known.written, embedded))
    return {word for expected, held in holders for word in expected if spelling(word) not in held}


def _words(field: xmp.Field, values: list[str]) -> set[str]:
    return {
        word for value in values for word in (field.levels(value) if field.separator else [spelling(value)])
    }
