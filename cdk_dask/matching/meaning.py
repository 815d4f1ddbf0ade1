"""Where a concept's words do not mean it: under a negation, or inside an idiom. English only."""

from collections.abc import Sequence

from cdk_dask.matching.vocabulary import STOP_WORDS

# Compounds that are no kind of what one of their words names.
IDIOMS = (
    *("hot dog", "corn dog", "prairie dog", "sea lion", "sea horse", "guinea pig", "teddy bear"),
    *("mountain lion", "tiger lily", "ice cream"),
)
_DENIALS = ("no", "without", "neither", "nor")
_ARTICLES = ("a", "an", "any", "the")
_MOST_ADJECTIVES = 1


def is_negated(clause: Sequence[str], start: int) -> bool:
    """Whether the phrase at word `start` of `clause` is denied, as in `no big dogs` or `not a cat or dog`."""
    at, between = start - 1, 0
    while at >= 0:
        word = clause[at]
        if word in _DENIALS:
            return True
        if word == "not" or (word == "t" and clause[at - 1].endswith("n")):  # isn't
            return between <= 0
        if word == "or":  # The denial may stand before the other side, which adds its own noun.
            between = -1
        elif word not in _ARTICLES:
            # `no parking sign` and `no 5 bus` deny nothing, and `no hat on a dog` not the dog.
            between += 1
            if between > _MOST_ADJECTIVES or word in STOP_WORDS or word.endswith("ing") or word.isdecimal():
                return False
        at -= 1
    return False
