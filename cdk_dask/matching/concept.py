"""A concept as the user states it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Concept:
    """An image is a positive when its tags hold the name or a synonym, and nothing excluded.

    The description is for an image-text model, and is never matched against tags.
    """

    name: str
    synonyms: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    description: str = ""
