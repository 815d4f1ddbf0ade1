"""A concept as the user states it."""

import re
from dataclasses import dataclass

LEVELS = "|"  # between the levels of a path
CODE = r"n\d{8}|/[mg]/\w+"  # a class of ImageNet, or of Open Images


@dataclass(frozen=True)
class Concept:
    """An image is a positive when its tags hold the `word` or a synonym, and nothing excluded.

    The description is for an image-text model, and is never matched against tags. A heading is no concept,
    so each concept holds all that the levels above it say.
    """

    name: str
    synonyms: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    description: str = ""
    path: tuple[str, ...] = ()  # all its levels, its own last; empty at the top of the tree
    write: bool | None = None  # the nearest @write or @no-write at or above it
    one_of: tuple[int, ...] = ()  # the lengths of those starts of its path that are marked @one-of

    @property
    def levels(self) -> tuple[str, ...]:
        return self.path or (self.name,)

    @property
    def word(self) -> str:
        """Its last level. That is its name too, unless another concept shares it."""
        return self.levels[-1]

    @property
    def phrases(self) -> tuple[str, ...]:
        """Its word and synonyms for an image-text model: no codes, and with a hint if the word is shared."""
        word = f"{self.word} ({self.path[-2]})" if self.path[1:] and self.name != self.word else self.word
        terms = (re.sub(rf"^({CODE})$| \(({CODE})\)$", "", term) for term in (word, *self.synonyms))
        return tuple(filter(None, terms)) or (word,)
