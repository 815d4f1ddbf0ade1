"""A concept as the user states it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Concept:
    """An image is a positive when its tags hold the name or a synonym, and nothing excluded."""

    name: str
    synonyms: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
