"""The forms in which a term may appear in tags.

A term is inflected and tags are left alone. Stemming the tags instead would confuse fishing with fish and
training with train, because a tag has no sentence around it to tell its part of speech.
"""

import re
from collections.abc import Iterable

from cdk_dask.matching.text import fold, words
from cdk_dask.matching.vocabulary import STOP_WORDS

# Pairs that the lexicon inflects into each other, though their everyday meanings differ.
_UNRELATED = [
    {"leave", "leaves"},
    {"opus", "opera"},
    {"see", "saw"},
    {"basis", "bases"},
    {"axis", "axes"},
    *(
        {word, word + "s"}
        for word in ("blue", "custom", "good", "jean", "new", "short", "spectacle", "tight", "wood")
    ),
    {"glass", "glasses"},
]
# Forms that the lexicon lacks. No rule derives the adjectives safely: it would make busy of bus, tiny of tin.
_RELATED = {
    "person": ("people",),
    "ox": ("oxen",),
    "indoor": ("indoors",),
    "outdoor": ("outdoors",),
    "cloud": ("cloudy",),
    "fog": ("foggy",),
    "frost": ("frosty",),
    "grass": ("grassy",),
    "haze": ("hazy",),
    "hill": ("hilly",),
    "ice": ("icy",),
    "mist": ("misty",),
    "mountain": ("mountainous",),
    "mud": ("muddy",),
    "rain": ("rainy", "raining"),
    "smoke": ("smoky",),
    "snow": ("snowy", "snowing"),
    "storm": ("stormy",),
}
_PREPOSITIONS = ("of", "in", "on", "at", "with")


def forms(term: str) -> set[str]:
    """Every form of a name, synonym or exclusion, as folded words with spaces between.

    >>> sorted(forms("Polar_Bear"))
    ['polar bear', 'polar bears']
    """
    return {form for phrase in alternatives(term) for form in _phrase_forms(phrase)}


def alternatives(term: str) -> list[list[str]]:
    """The words of each side of `sunrise/sunset`. A closing remark, as in `crane (bird)`, is dropped."""
    text = re.sub(r"(?<=\S) ?\([^()]*\)$", "", fold(term))
    sides = [side.strip() for side in text.split("/")]
    is_one_term = any(re.fullmatch(r"[a-z]?|\d+", side) for side in sides)  # b/w, 24/7
    return [phrase for side in ([text] if is_one_term else sides) if (phrase := words(side))]


def _phrase_forms(phrase: list[str]) -> set[str]:
    if len(phrase) == 1:
        return _inflections(phrase[0]) | _relatives(phrase[0])
    heads = [at - 1 for at, word in enumerate(phrase) if at and word in _PREPOSITIONS]  # birds of prey
    found = {
        " ".join([*phrase[:at], form, *phrase[at + 1 :]])
        for at in [*heads, len(phrase) - 1]
        for form in _inflections(phrase[at])
    }
    if phrase[-1] in STOP_WORDS:
        found.add(" ".join(phrase) + "s")  # close-ups
    return found | {form.replace(" and ", " ") for form in found}


def _relatives(word: str) -> set[str]:
    own = _inflections(word)
    for noun, related in _RELATED.items():
        if noun in own or word in related:
            return _inflections(noun) | set(related)
    return set()


def _inflections(word: str) -> set[str]:
    """A noun's singular and plurals, or the tenses of a verb that is no noun. English only."""
    if len(word) < 2 or word in STOP_WORDS or not (word.isascii() and word.isalpha()):
        return {word}
    import lemminflect

    lemmas = lemminflect.getAllLemmas(word)
    if "NOUN" in lemmas:
        singulars = [noun for noun in lemmas["NOUN"] if {noun, word} not in _UNRELATED]
        found = _spellings(lemminflect.getAllInflections(noun, "NOUN") for noun in singulars)
    elif word in lemmas.get("VERB", ()) and "ADJ" not in lemmas:
        found = _spellings([lemminflect.getAllInflections(word, "VERB")])
    else:
        found = set() if lemmas else _guesses(word)
    return {word} | {form for form in found if {form, word} not in _UNRELATED}


def _guesses(word: str) -> set[str]:
    """The likely singulars or plurals of a word that the lexicon lacks: selfies gives selfie and selfy."""
    import lemminflect

    if len(word) > 2 and word.endswith("s") and not word.endswith(("ss", "us")):
        found = {word[:-1]} | _spellings([lemminflect.getAllLemmasOOV(word, "NOUN")])
    else:
        found = _spellings([lemminflect.getAllInflectionsOOV(word, "NOUN")])
    # A guess that the lexicon knows is another word: James is no plural of jam.
    return {form for form in found if form not in STOP_WORDS and not lemminflect.getAllLemmas(form)}


def _spellings(tables: Iterable[dict[str, tuple[str, ...]]]) -> set[str]:
    return {form for table in tables for spellings in table.values() for form in spellings}
