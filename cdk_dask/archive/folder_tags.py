"""The names of a picture's folders as its tags."""

import logging
import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from cdk_dask.tags import TagLists

# A date or a running number before or after the name, as in `2019-07-14 Zoo` and `Zoo (2)`.
_NUMBERING = re.compile(r"^[\d\W_]*\d[\W_]+|[\W_]+\d[\d\W_]*$")
# What cameras, programs and habit call a folder, whatever is in it.
_MEANINGLESS = re.compile(
    r"[\d\W_]*|dcim|\d{3}[a-z_]{5}|\d{3}_\w{4}|camera( roll| uploads)?"
    r"|(my |google |icloud )?(ph|f)otos( from| von)?"
    r"|(my )?(pictures|pics|images|bilder)|img|takeout|originals?|masters|exports?|raw|jpe?g|edited"
    r"|(new|untitled) folder|unsorted|misc|.*\.(tar|parquet)",
    re.IGNORECASE,
)
_SPLIT = re.compile(r"(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval)\d*", re.IGNORECASE)
_NAMES_SHOWN = 3
log = logging.getLogger("cdk_dask")


def folder_tags(ids: Iterable[str]) -> TagLists:
    """A tag for each folder in an image's id.

    >>> folder_tags(["2019/2019-07-14 Zoo/100CANON/a.jpg", "train/train/b.jpg", "c.jpg"]).to_lists()
    [['Zoo'], ['train'], []]
    """
    return TagLists.from_lists(_names(posixpath.dirname(id)) for id in ids)


def hint(ids: Iterable[str]) -> None:
    """For images with no tag or caption: say so if the folders in their `ids` could serve."""
    counts = Counter(name for id in ids for name in _names(posixpath.dirname(id)))
    if len(counts) > 1:
        names = ", ".join(repr(name) for name, _ in counts.most_common(_NAMES_SHOWN))
        log.warning(
            "No image has a keyword or a caption. --folder-tags takes folder names as tags: %s", names
        )


@lru_cache(maxsize=4096)
def _names(folder: str) -> tuple[str, ...]:
    names = [
        _NUMBERING.sub("", name).strip() for name in folder.split("/") if not _MEANINGLESS.fullmatch(name)
    ]
    names = [name for name in names if not _MEANINGLESS.fullmatch(name)]
    # Above other folders, `train` is a data set's split. As the last, it may be a class.
    return (*(name for name in names[:-1] if not _SPLIT.fullmatch(name)), *names[-1:])
