"""The keywords that could be concepts: frequent ones, each with its forms, that name no gear or date."""

from enum import Enum, auto

import numpy as np
import regex

from cdk_dask.drafting.things import thing_forms
from cdk_dask.drafting.word_lists import PRAISE
from cdk_dask.matching import keywords
from cdk_dask.matching.forms import forms
from cdk_dask.matching.text import fold, words
from cdk_dask.matching.vocabulary import STOP_WORDS
from cdk_dask.tags import TagLists

FEWEST_IMAGES = 3

# No digits, which rules out years, lenses and most cameras, and nothing that a concept file reads as syntax.
_PLAIN = regex.compile(r"\p{L}[\p{L}\p{M}]*(?:(?: & |\. |[ _'-])\p{L}[\p{L}\p{M}]*)*")
_GEAR = """
    canon nikon nikkor sony pentax olympus leica lumix panasonic fujifilm samsung ricoh minolta hasselblad
    mamiya kodak ilford velvia polaroid holga lomo gopro iphone powershot coolpix eos sigma tamron zeiss slr
    dslr lens iso raw jpg jpeg hdr lightroom photoshop darktable digikam picasa gimp
"""
_BOOKKEEPING = """
    january february march april may june july august september october november december
    monday tuesday wednesday thursday friday saturday sunday
    photo photos photograph photography picture pictures image images geotagged imported exported untitled
    concept concepts name label category
"""
_LEFT_OUT = frozenset((_GEAR + _BOOKKEEPING).split())
_BRANDS = tuple(word for word in _GEAR.split() if len(word) > 4)  # long enough to be known inside a tag
_SHORTEST_PART = 4  # letters of a word inside a run-together tag


class Wording(Enum):
    NOUN = auto()  # English
    QUALITY = auto()  # any other English word
    OTHER = auto()  # a name, or a word of another language
    RUN_TOGETHER = auto()  # as the names of groups, awards and accounts are


def frequent_keywords(tags: TagLists, limit: int) -> dict[str, Wording]:
    """At most `limit` keywords of `tags`, the commonest first, each in its commonest form and spelling."""
    spellings = {fold(tag): tag.strip() for tag, _ in reversed(_by_frequency(tags))}
    found: dict[str, Wording] = {}
    seen: set[str] = set()
    for keyword, images in _by_frequency(keywords(tags)):
        # A word can reach the fewest images through its forms, but hardly if each occurs once.
        if images < FEWEST_IMAGES - 1 or len(found) == limit:
            break
        if could_be_seen(keyword) and "".join(words(keyword)) not in seen:
            seen |= {form.replace(" ", "") for form in forms(keyword)}
            name = spellings.get(keyword, "")
            name = name if _PLAIN.fullmatch(name) else keyword
            found[name] = _wording(name)
    return found


def commonest(tags: TagLists) -> list[str]:
    return [tag for tag, _ in _by_frequency(tags)]


def _by_frequency(tags: TagLists) -> list[tuple[str, int]]:
    counts = np.bincount(tags.incidence.indices, minlength=len(tags.vocabulary)).tolist()
    return sorted(zip(tags.vocabulary, counts, strict=True), key=lambda pair: (-pair[1], pair[0]))


def could_be_seen(keyword: str) -> bool:
    parts = words(keyword)
    return bool(
        len(keyword) <= 60
        and _PLAIN.fullmatch(keyword)
        and not STOP_WORDS.issuperset(parts)
        and _LEFT_OUT.isdisjoint(parts)
        and not any(part.startswith(_BRANDS) or part.endswith(_BRANDS) for part in parts)
    )


def _wording(name: str) -> Wording:
    parts = words(fold(name))
    word = parts[-1]
    if all(map(parts_of_speech, parts)):
        kinds = parts_of_speech(word)
        return Wording.NOUN if "NOUN" in kinds and "ADJ" not in kinds else Wording.QUALITY
    lengths = range(_SHORTEST_PART, len(word) - 2)
    pieces = [word[-length:] for length in lengths] + [word[:length] for length in lengths[:-1]]
    if len(parts) == 1 and not name.istitle() and any(map(parts_of_speech, pieces)):
        return Wording.RUN_TOGETHER
    return Wording.OTHER


def is_doubtful(name: str, wording: Wording) -> bool:
    """Among English tags, whether a word that no dictionary has may name an award, a group or an account."""
    word = fold(name)
    if wording in (Wording.NOUN, Wording.QUALITY) or not word.isalpha():
        return False
    ends_in_thing = any(word[start:] in thing_forms() for start in range(3, len(word) - 2))
    return any(part in word for part in PRAISE) or (wording is Wording.RUN_TOGETHER and not ends_in_thing)


def parts_of_speech(word: str) -> set[str]:
    """Empty unless the word is English."""
    import lemminflect

    return {"NOUN"} if word in thing_forms() or word in STOP_WORDS else set(lemminflect.getAllLemmas(word))
