"""Which photo a JSON file of Google Takeout is about. Its name is the photo's, lengthened and then cut."""

import posixpath
import re
from collections.abc import Iterator

_SUFFIX = ".supplemental-metadata"
_CUT = 46  # the characters that are kept before `.json`; 47 in some exports
_COPY = re.compile(r"\(\d+\)$")
# An edited copy shares the original's file.
_EDITED = re.compile(
    r"-(edited|effects|bearbeitet|modifié|editado|modificato|bewerkt|edytowane|redigerad|muokattu|編集済み)$"
)


def json_names(photo_id: str) -> Iterator[str]:
    """The names that the photo's file may have, the likeliest first.

    >>> "a/b.jpg.supplemental-metadata(1).json" in json_names("a/b(1).jpg")
    True
    """
    folder, slash, name = photo_id.rpartition("/")
    stem, extension = posixpath.splitext(name)
    copy = found[0] if (found := _COPY.search(stem)) else ""
    original = _EDITED.sub("", stem.removesuffix(copy)) + extension
    for base, number in dict.fromkeys([(name, ""), (original, copy)]):
        for whole in (base + _SUFFIX, base):
            for length in (len(whole), _CUT, _CUT + 1):
                yield f"{folder}{slash}{whole[:length]}{number}.json"


def uncut(json_id: str) -> str:
    """The name with its whole suffix, wherever that was cut.

    >>> uncut("a.jpg.supplem(2).json")
    'a.jpg.supplemental-metadata(2).json'
    """
    stem = json_id.removesuffix(".json")
    copy = found[0] if (found := _COPY.search(stem)) else ""
    base, dot, rest = stem.removesuffix(copy).rpartition(".")
    return f"{base}{_SUFFIX}{copy}.json" if dot and _SUFFIX.startswith(dot + rest) else json_id
