"""All that people wrote about a photo, inside it and beside it, less what programs and cameras did."""

from typing import NamedTuple

from lxml import etree

from cdk_dask.archive import xmp_fields as xmp
from cdk_dask.archive.keywords import KeywordSource, read_sources
from cdk_dask.archive.label_files import Labels
from cdk_dask.archive.photos import PhotoFile
from cdk_dask.readers.bookkeeping import Levels, is_filler, without_bookkeeping
from cdk_dask.readers.sources import PathLike

READER_VERSION = 2  # Raise it when the same files come to give other text, so that they are read again.

_NAMESPACES = {
    "regions": "http://www.metadataworkinggroup.com/schemas/regions/",
    "windows": "http://ns.microsoft.com/photo/1.2/t/Region#",
    "acdsee": "http://ns.acdsee.com/regions/",
    "core": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "extension": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
}


def _values_of(fields: str) -> etree.XPath:
    """The text of these `fields` at any depth, whether they are elements or attributes."""
    return etree.XPath("|".join(f"//{f}//text()|//@{f}" for f in fields.split()), namespaces=_NAMESPACES)


_PEOPLE = _values_of(
    "regions:Name windows:PersonDisplayName acdsee:Name extension:PersonInImage "
    "extension:PersonName mediapro:People"
)
_PLACES = _values_of(
    "photoshop:City photoshop:State photoshop:Country core:Location extension:City extension:Sublocation "
    "extension:ProvinceState extension:CountryName extension:LocationName extension:WorldRegion"
)


class PhotoText(NamedTuple):
    tags: list[str]
    caption: str  # the distinct titles and captions, a line each


class PhotoFiling(NamedTuple):
    """What a photo's metadata says about its keywords."""

    paths: list[Levels]
    people: list[str]  # the names of its faces
    places: list[str]
    bookkeeping: set[str]


def photo_text(folder: PathLike, photo: PhotoFile) -> PhotoText:
    """People's keywords and captions for the `photo` below `folder`. Whatever is broken contributes none."""
    sources, labels = read_sources(folder, photo), Labels(folder, photo)
    tags = _words(*without_bookkeeping(*_keywords(sources, labels)))
    written = (text for source in sources for field in xmp.CAPTIONS for text in source.fields.get(field, ()))
    captions = [*labels.captions, *(text for text in written if not is_filler(text))]
    return PhotoText(tags, "\n".join(dict.fromkeys(captions)))


def photo_filing(folder: PathLike, photo: PhotoFile) -> PhotoFiling:
    sources, labels = read_sources(folder, photo), Labels(folder, photo)
    flat, paths = without_bookkeeping(*(everything := _keywords(sources, labels)))
    roots = [source.root for source in sources if source.root is not None]
    people, places = (
        [value for root in roots for text in find(root) if (value := text.strip())]
        for find in (_PEOPLE, _PLACES)
    )
    books = set(_words(*everything)) - set(_words(flat, paths))
    return PhotoFiling(list(dict.fromkeys(paths)), people + labels.people, places + labels.places, books)


def _keywords(sources: list[KeywordSource], labels: Labels) -> tuple[list[str], list[Levels]]:
    flat = [*labels.tags, *(word for source in sources for word in source.keywords.flat)]
    paths = [*labels.paths, *(path for source in sources for path in source.keywords.paths)]
    # Some programs write a path where a plain keyword belongs.
    paths += [tuple(filter(None, map(str.strip, word.split("|")))) for word in flat if _is_path(word, paths)]
    return [word for word in flat if not _is_path(word, paths)], paths


def _is_path(word: str, paths: list[Levels]) -> bool:
    """Immich spells the level `AC/DC` as `AC|DC`, which is none."""
    return "|" in word and not any(word.replace("|", "/") in path for path in paths)


def _words(flat: list[str], paths: list[Levels]) -> list[str]:
    """Every level of a hierarchy is a tag."""
    return list(dict.fromkeys([*flat, *(level for path in paths for level in path)]))
