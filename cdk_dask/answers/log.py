"""The answers that people give in the app, as the run folder keeps them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from cdk_dask.answers.journal import Journal

ANSWERS = "answers.jsonl"
Pair = tuple[str, str]  # an image's id and a concept's name


class AnswerLog:
    """The last line about a pair stands, and `null` withdraws its answer. `path` need not exist yet."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._journal = Journal(path, _is_entry)
        self._answers: dict[Pair, bool | None] = {}
        self._entries_taken = 0

    def answers(self) -> dict[Pair, bool | None]:
        """The latest answer about each pair. None marks one that was withdrawn."""
        self.news()
        return dict(self._answers)

    def news(self) -> dict[Pair, bool | None]:
        """The answers that have changed since this object last read the file, whoever wrote them."""
        entries, news = self._journal.read(), dict[Pair, bool | None]()
        for entry in entries[self._entries_taken :]:
            changes = self._changes(entry)
            self._answers |= changes
            news |= changes
        self._entries_taken = len(entries)
        return news

    def append(self, id: str, concept: str, present: bool | None) -> None:
        """Record whether `concept` is `present` in the image `id`. None withdraws the answer."""
        self._journal.append({"id": id, "concept": concept, "present": present})

    def rename(self, ids: Mapping[str, str]) -> None:
        """Let the answers so far follow their images. `ids` maps an old id to its new one."""
        answered = {image for (image, _), answer in self.answers().items() if answer is not None}
        if moved := {old: new for old, new in ids.items() if old in answered and old != new}:
            self._journal.append({"renamed": moved})

    def _changes(self, entry: dict[str, Any]) -> dict[Pair, bool | None]:
        if (moved := entry.get("renamed")) is None:
            return {(entry["id"], entry["concept"]): entry["present"]}
        old = {pair: answer for pair, answer in self._answers.items() if pair[0] in moved}
        new = {(moved[image], concept): answer for (image, concept), answer in old.items()}
        return dict.fromkeys(old) | new


def _is_entry(value: Any) -> bool:
    match value:
        case {"id": str(), "concept": str(), "present": bool() | None} | {"renamed": dict()}:
            return True
    return False
