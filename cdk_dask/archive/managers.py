"""Which keywords digiKam, darktable and Immich show, and so what a sidecar's keyword fields must start from.

Each program reads the first field that it finds, in an order of its own. A field that we start therefore
hides the later ones, and must hold what they showed. A field that is there is never topped up from another:
what it lacks, a person may have deleted.
"""

from collections.abc import Iterable, Sequence

from cdk_dask.archive import xmp_fields as xmp
from cdk_dask.archive.keywords import KeywordSource
from cdk_dask.archive.xmp_editing import TOOLKIT
from cdk_dask.archive.xmp_fields import DIGIKAM, LIGHTROOM, MICROSOFT, SUBJECT, Field, Fields
from cdk_dask.readers.bookkeeping import Levels

# Given a sidecar, digiKam reads no XMP or IPTC keywords from the picture, and darktable none at all.
_DIGIKAM_READS = (DIGIKAM, MICROSOFT, LIGHTROOM, xmp.MEDIA_PRO, xmp.ACDSEE, SUBJECT, xmp.IPTC_KEYWORDS)
_DARKTABLE_READS = (LIGHTROOM, SUBJECT)  # and a picture's IPTC keywords as well
# Immich takes each field from the sidecar if it is there, or else from the picture.
IMMICH_READS = (DIGIKAM, LIGHTROOM, xmp.IPTC_KEYWORDS, xmp.PNG_KEYWORDS)
# digiKam and darktable, through Exiv2, and Adobe's programs save all that they know of a photo.
_SAVES_ALL = ("Exiv2", "Adobe")
_DARKTABLE = "{http://darktable.sf.net/}"  # Its fields outlast a save by another program.


def starting_lists(pictures: Sequence[KeywordSource], sidecar: KeywordSource | None, is_new: bool) -> Fields:
    """People's values for each keyword field of a sidecar that is to hold ours too.

    `sidecar` is the one that programs read until now. If `is_new`, that is none, or `a.xmp`, which darktable
    does not read.
    """
    if not pictures:
        return {SUBJECT: [], LIGHTROOM: [], DIGIKAM: []}
    inside = _joined(source.lists for source in pictures)
    first = sidecar or pictures[0]
    lists = {field: list(values) for field, values in first.lists.items() if field in xmp.KEYWORD_FIELDS}
    is_whole = sidecar is not None and not is_new and _saves_all(sidecar)
    kept = inside if sidecar is None else _not_deleted(inside, sidecar, is_whole)

    found = next((field for field in _DIGIKAM_READS if first.fields.get(field)), None)
    field, values = (found, first.lists[found]) if found else (SUBJECT, inside.get(xmp.WINDOWS_KEYWORDS, []))
    digikam = [_respelt(value, field, "\\") for value in values]
    field, values = next(((f, (kept | lists)[f]) for f in IMMICH_READS if f in kept | lists), (SUBJECT, []))
    immich, reads_picture = [_respelt(value, field, "|") for value in values], field not in lists

    lists.setdefault(LIGHTROOM, list(first.lists.get(SUBJECT, ())))
    if is_new:
        shown = next((field for field in _DARKTABLE_READS if field in kept), SUBJECT)
        _add(lists, LIGHTROOM, {field: kept.get(field, []) for field in (shown, xmp.IPTC_KEYWORDS)})
    if is_new or SUBJECT not in lists:  # None of the three reads this beside a hierarchy, so it may hold all.
        is_whole_short = sidecar is not None and is_new and _saves_all(sidecar)
        _add(lists, SUBJECT, _joined([kept] if is_whole else [lists] if is_whole_short else [lists, kept]))
    if DIGIKAM in lists:
        return lists
    if DIGIKAM in inside or set(immich) <= set(digikam):
        return lists | {DIGIKAM: list(dict.fromkeys(digikam + immich))}
    # The two differ, as they do about a slash in a name. Each then gets the field that is its second choice.
    if reads_picture:
        lists[LIGHTROOM] += [value for value in values if value not in lists[LIGHTROOM]]
    if MICROSOFT in lists or {_respelt(value, LIGHTROOM, "\\") for value in lists[LIGHTROOM]} != set(digikam):
        lists[MICROSOFT] = digikam
    return lists


def written_fields(lists: Fields) -> list[Field]:
    """The fields that reach every program. digiKam mirrors its keywords into the others by itself."""
    return [SUBJECT, LIGHTROOM, *[field for field in (DIGIKAM, MICROSOFT) if field in lists][:1]]


def add_keywords(lists: Fields, more: Fields) -> None:
    """Give each of the `written_fields` the keywords in `more` that it lacks."""
    for field in written_fields(lists):
        _add(lists, field, more)


def _add(lists: Fields, target: Field, more: Fields) -> None:
    """A plain word that is a level of a hierarchy is no keyword of its own there."""
    values = lists.setdefault(target, [])
    have: set[Levels] = set(map(target.levels, values))
    levels = {(level,) for path in have for level in path}
    for field in sorted(more, key=lambda field: bool(field.separator) != bool(target.separator)):
        for value in more[field]:
            spelt = value if field == target or not field.separator else target.spell(field.levels(value))
            if (path := target.levels(spelt)) not in have and (field.separator or path not in levels):
                values.append(spelt)
                have.add(path)
                levels |= {(level,) for level in path}


def _not_deleted(inside: Fields, sidecar: KeywordSource, is_whole: bool) -> Fields:
    """The picture's keywords, less those that the `sidecar` once had too, as far as can be told."""

    def words(lists: Fields, fields: Iterable[Field]) -> set[str]:
        return {field.levels(value)[-1] for field in fields for value in lists.get(field, ())}

    shown = [field for field in _DIGIKAM_READS if inside.get(field)]
    beside, deleted = words(sidecar.lists, sidecar.lists), set()
    if is_whole:
        deleted = words(inside, inside if _is_darktables(sidecar) else shown[:1]) - beside
    for field in sidecar.lists:
        had, has = words(inside, [field]) or words(inside, shown[:1]), words(sidecar.lists, [field])
        if had & has or not has:  # With nothing in common, the two were written apart.
            deleted |= had - has
    return {f: [v for v in values if f.levels(v)[-1] not in deleted] for f, values in inside.items()}


def _saves_all(sidecar: KeywordSource) -> bool:
    toolkit = "" if sidecar.root is None else sidecar.root.get(TOOLKIT, "")
    return _is_darktables(sidecar) or any(name in toolkit for name in _SAVES_ALL)


def _is_darktables(sidecar: KeywordSource) -> bool:
    return any(element.tag.startswith(_DARKTABLE) for element in sidecar.details.values())


def _respelt(value: str, field: Field, slash: str) -> str:
    """The `value` with slashes between its levels. In a plain keyword, any slash parts levels."""
    return (
        value.replace("/", "\0").replace("|", "/").replace("\0", slash) if field.separator == "|" else value
    )


def _joined(several: Iterable[Fields]) -> Fields:
    joined: Fields = {}
    for lists in several:
        for field, values in lists.items():
            joined[field] = list(dict.fromkeys([*joined.get(field, ()), *values]))
    return joined
