"""The tags and captions that programs and cameras write for themselves, and that say nothing of a picture."""

import re
from collections.abc import Sequence

Levels = tuple[str, ...]

# The tops of the branches in which programs keep their books.
_BRANCHES = ("darktable", "_digikam_internal_tags_", "_digikam_root_tag_")
# What is left of darktable's branch in an export that has dropped the hierarchy.
_DARKTABLE = re.compile(
    r"darktable|format|changed|exported|printed|tagged|style|local-copy|jpe?g|tiff?|png|heic|dng|cr[23w]"
    r"|nef|arw|raf|orf|rw2|pef"
)
_MACHINE_TAG = re.compile(r"[a-z]\w*:[a-z]\w*=.+|geotagged", re.IGNORECASE)  # such as geo:lat=48.1

_MAKERS = """
    agfa agfaphoto benq canon casio dji epson fuji fujifilm ge gopro hp huawei jenoptik jvc kenox kodak konica
    kyocera leica lg medion minolta motorola nikon nokia olympus panasonic pentax polaroid praktica ricoh
    rollei samsung sanyo sigma sony toshiba traveler vivitar xiaomi dsc dcf dcim exif digimax
"""
_GEAR = frozenset(_MAKERS.split())
_PADDING = frozenset(
    [
        "digital",
        "still",
        "camera",
        "picture",
        "pictures",
        "image",
        "csc",
        "jpeg",
        "media",
        "techwin",
        "phone",
        "ver",
        "co",
        "ltd",
    ]
)
_FILLER = re.compile(
    r"[\W_]*|default|untitled|(digital |my beautiful )(still )?(camera|picture)|dcim[\\/].*|maker:\w+,date:.*"
    r"|(created|processed|edited|made) (with|by|using) (the )?(gimp|vsco|snapseed|moldiv|picasa|acd).*"
    r"|lead technologies.*|file written by adobe.*|(img|dsc[fn]?|pict|pxl|imgp|cimg|p)[-_ ]?\d{4,}[\d_]*"
    r"|[^\n/]*\S\.(jpe?g|png|gif|tiff?|hei[cf]|avif|bmp|webp|dng|cr[23]|nef|arw|raf|orf|rw2)"
    r"|cof|dav|sdr|mde|ptr|fbt|rbt|r?hdr(pl)?|ozn(or)?|ozedf|edf|btr(hdr)?",  # the modes of Huawei's phones
    re.IGNORECASE,
)


def without_bookkeeping(flat: Sequence[str], paths: Sequence[Levels]) -> tuple[list[str], list[Levels]]:
    """One file's `flat` keywords and `paths`, less a program's own. Those are among the flat ones too."""
    theirs = [path for path in paths if path and path[0].casefold() not in _BRANCHES]
    books = {level for path in paths if path not in theirs for level in path}
    books -= {level for path in theirs for level in path}
    if "darktable" in flat:
        books |= {word for word in flat if _DARKTABLE.fullmatch(word)}
    books |= {w for w in flat if re.split("[|/]", w)[0].casefold() in _BRANCHES or _MACHINE_TAG.fullmatch(w)}
    return [w for w in flat if w not in books], [p for p in theirs if p[1:] or p[0] not in books]


def is_filler(caption: str) -> bool:
    """Whether a camera or a program put this where a caption belongs.

    >>> is_filler("Minolta DSC"), is_filler("<KENOX S630 / Samsung S630>"), is_filler("My first Minolta")
    (True, True, False)
    """
    if len(caption) > 200:
        return False
    words = {word for word in re.split(r"[\W_]+", caption.casefold()) if word.isalpha()}
    names_camera = bool(words & _GEAR) and words <= _GEAR | _PADDING
    shouts_camera = caption.isupper() and caption.endswith((" DIGITAL CAMERA", " STILL CAMERA", " DSC"))
    return names_camera or shouts_camera or bool(_FILLER.fullmatch(caption.strip()))
