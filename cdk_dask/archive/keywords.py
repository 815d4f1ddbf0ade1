"""What people wrote about a photo, inside it and beside it, apart from the keywords that we added."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

from lxml import etree

from cdk_dask.archive import xmp_fields as xmp
from cdk_dask.archive.embedded import embedded_fields
from cdk_dask.archive.ledger import recorded_keywords, sidecar_keywords
from cdk_dask.archive.photos import PhotoFile, read_small
from cdk_dask.archive.raw import RAW_EXTENSIONS
from cdk_dask.archive.xmp_fields import KEYWORD_ROOT, Fields, Levels
from cdk_dask.readers.sources import PathLike


class Keywords(NamedTuple):
    """One file's keywords, by who made them."""

    flat: list[str]
    paths: list[Levels]
    ours: set[str]

    @property
    def tags(self) -> list[str]:
        """People's keywords, with every level of a hierarchy."""
        return list(dict.fromkeys([*self.flat, *(level for path in self.paths for level in path)]))


class KeywordSource(NamedTuple):
    """A picture or a sidecar. `fields` leaves out what we copied from another source."""

    file: PhotoFile
    fields: Fields
    keywords: Keywords
    root: etree._Element | None


def read_sources(folder: PathLike, photo: PhotoFile) -> list[KeywordSource]:
    """The `photo` below `folder`, its raw twin and its sidecars."""
    sources = []
    for file in (photo, *photo.companions):
        if in_picture := file is photo or file.is_a(RAW_EXTENSIONS):
            fields, root = embedded_fields(folder, file), None
        elif file.is_a(".xmp"):
            root = xmp.parse_xmp(read_sidecar(folder, file) or b"")
            fields = xmp.originals(xmp.read_fields(root))
        else:
            continue
        paths = [field.levels(value) for field in xmp.HIERARCHIES for value in fields.get(field, ())]
        recorded = partial(recorded_keywords, folder, photo, in_picture)
        written = tuple if in_picture else partial(sidecar_keywords, folder, photo, file)
        keywords = sort_keywords(fields.get(xmp.SUBJECT, []), paths, recorded, written)
        sources.append(KeywordSource(file, fields, keywords, root))
    return sources


def read_sidecar(folder: PathLike, file: str | PhotoFile) -> bytes | None:
    """The `file` below `folder`, or just enough to show that it is too large. None if it cannot be read."""
    return read_small(folder, file, xmp.MAX_XMP_BYTES)


def sort_keywords(
    flat: Sequence[str],
    paths: Sequence[Levels],
    recorded: Callable[[], Collection[str]] = tuple,
    written: Callable[[], Collection[str]] = tuple,
) -> Keywords:
    """Tell people's keywords from ours, since a model must not learn from its own predictions.

    `flat` and `paths` are one file's. `recorded` is asked which are ours if only their parent is left, and
    `written` which we put into this very file if even that has gone.
    """
    counts, flattened = Counter(map(spelling, flat)), (KEYWORD_ROOT,) in paths
    levels = {level for path in paths for level in path}
    ours = {path[-1] for path in paths if KEYWORD_ROOT in path[:-1]}
    # A second plain parent is in a field such as IPTC's, which may hold keywords that were withdrawn since.
    if counts[KEYWORD_ROOT] > bool(ours) or (flattened and not ours):
        ours |= set(map(spelling, recorded())) & {*counts, *levels}
    # With no trace of the parent, only the whole set is ours. A part of it is a person's choice.
    elif not ours and counts.keys() - levels and (whole := set(map(spelling, written()))) <= counts.keys():
        ours = {word for word in whole - levels if counts[word] == 1}
    # A program that makes a hierarchy from plain keywords puts ours at the top, beside their parent.
    strays = {(word,) for word in ours if flattened}
    their_paths = [path for path in paths if path and KEYWORD_ROOT not in path and path not in strays]
    theirs = {level for path in their_paths for level in path}
    # Each copy of our keywords brings one parent along, so a word that is there more often is a person's too.
    theirs |= {word for word in ours if counts[word] > counts[KEYWORD_ROOT] > 0}
    left_out = (ours - theirs) | {KEYWORD_ROOT}
    return Keywords([word for word in flat if spelling(word) not in left_out], their_paths, ours)


def spelling(keyword: str) -> str:
    """The `keyword` as a level of a hierarchy reads."""
    return keyword.replace("|", "/")
