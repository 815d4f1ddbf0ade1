"""Fold text to one spelling, and cut it into words in any script."""

import unicodedata

import regex

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_LOOKALIKES = str.maketrans({"’": "'", "´": "'", "\u200b": " "})
_POSSESSIVE = regex.compile(r"(?<=\w)'s\b")
_CLAUSE_END = regex.compile(r"[,;:!?()\[\]|\"“”、。]|\. | [-–—] ")
_SOUTHEAST_ASIAN = r"\p{Line_Break=Complex_Context}"  # Thai, Lao, Khmer, Burmese
_UNSPACED = rf"\p{{Han}}\p{{Hiragana}}\p{{Katakana}}ー{_SOUTHEAST_ASIAN}"
UNSPACED = regex.compile(f"[{_UNSPACED}]")
_WORD = regex.compile(
    rf"""[[\p{{L}}\p{{N}}]--[{_UNSPACED}]] [[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]* (?:[+\#]+(?!\w))?
    | \p{{Han}}+ | \p{{Hiragana}}+ | [\p{{Katakana}}ー]+ | {_SOUTHEAST_ASIAN}+
    | (?=\p{{So}})\X""",
    regex.VERBOSE | regex.V1,
)
# Without spaces, a run of one script counts as a word up to these lengths, and as a sentence past them.
_SENTENCE = regex.compile(rf"\p{{Han}}{{5}}|{_SOUTHEAST_ASIAN}{{10}}")
_CHARACTER = regex.compile(r"\X")


def fold(text: str) -> str:
    """One spelling for texts that differ in case, Unicode form, spacing or invisible characters."""
    if text.isascii():
        text = text.lower()
    else:
        text = unicodedata.normalize("NFKD", _INVISIBLE.sub("", text.translate(_LOOKALIKES))).casefold()
        # Case folding leaves the dot of the Turkish İ behind.
        text = unicodedata.normalize("NFKC", regex.sub("i\u0307+", "i", text))
    return " ".join(text.split())


def runs(folded: str) -> list[list[str]]:
    """Each word in a list of its own; an unspaced sentence as the list of its characters."""
    found = _WORD.findall(_POSSESSIVE.sub("", folded).replace("&", " and "))
    return [[run] if run.isascii() or not _SENTENCE.match(run) else _CHARACTER.findall(run) for run in found]


def words(folded: str) -> list[str]:
    """The words in order. Each character of an unspaced sentence is one, since a term may start at any."""
    return [word for run in runs(folded) for word in run]


def clauses(folded: str) -> list[list[str]]:
    """The words between punctuation marks, which no phrase crosses."""
    if folded.isascii() and folded.replace(" ", "").isalnum():
        return [folded.split()]
    return [words(clause) for clause in _CLAUSE_END.split(folded)]
