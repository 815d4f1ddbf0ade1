"""Our note in a sidecar: which run wrote each keyword, and what was copied in from the photo's other files.

It travels with the sidecar, and changes in the same write. It holds only digests, so that it keeps no word
that a person has deleted. Photo managers leave a field that they do not know as it is.
"""

from collections.abc import Iterable
from contextlib import suppress

import msgspec
from lxml import etree
from xxhash import xxh3_64_hexdigest

from cdk_dask.archive import xmp_fields as xmp
from cdk_dask.archive.xmp_editing import texts


class Note(msgspec.Struct, omit_defaults=True):
    picture: str = ""  # the picture that the keywords were written for
    runs: dict[str, set[str]] = {}  # by keyword of ours: who wrote it. One that a person removed stays.
    filed: set[str] = set()  # ours that are in the owner's tree too
    theirs: set[str] = set()  # a person's plain keywords that are also levels of ours
    lacks_tags_list: bool = False  # by our choice, so that says nothing
    made: bool = False  # we made this sidecar, so it stands in for the picture's own metadata
    # By the ending of each file that was copied from: its properties and its keywords, as last seen.
    details: dict[str, dict[str, str]] = {}
    keywords: dict[str, set[str]] = {}
    copied: set[str] = set()  # the keywords among those that we put here

    def text(self) -> str:
        return msgspec.json.encode(self, order="deterministic").decode()


def read_note(fields: xmp.Fields) -> Note | None:
    with suppress(msgspec.DecodeError, LookupError):
        return msgspec.json.decode(fields[xmp.NOTE][0], type=Note)
    return None


def mark(text: str) -> str:
    """A short digest, with no letters: a search of the sidecars for a word must not find it."""
    return str(int(xxh3_64_hexdigest(text.encode(errors="replace"))[:10], 16))


def path_mark(levels: Iterable[str]) -> str:
    """The same for `AC/DC` as a plain keyword, and as the two levels that digiKam makes of that."""
    return mark("/".join(levels))


def property_mark(element: etree._Element) -> str:
    return mark("\n".join(texts(element)))
