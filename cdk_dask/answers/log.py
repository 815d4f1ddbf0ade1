"""The answers that people give in the app, on their way to the model."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from cdk_dask.answers.answers import Answer, Renaming
from cdk_dask.answers.journal import Journal
from cdk_dask.store import fingerprint

ANSWERS = "answers.jsonl"
RECEIPT = "line "  # how the receipt for a line begins
KeysByName = Callable[[set[str]], Mapping[str, int]]  # for those of the names that it knows


class AnswerLog:
    """`path` need not exist yet. Other programs may append to it at any time."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._journal, self._entries_read = Journal(path, _is_entry), 0
        self._lines: dict[str, Answer | Renaming] = {}

    def lines(self) -> Mapping[str, Answer | Renaming]:
        """Every answer, withdrawal and renaming by its receipt, oldest first."""
        for entry in self._journal.read()[self._entries_read :]:
            self._entries_read += 1
            if "concept" not in entry:
                self._note_pictures(entry.get("bound", {}), entry.get("renamed", {}))
                continue
            receipt = RECEIPT + fingerprint(entry)
            while receipt in self._lines:  # The same line may be written twice within a second.
                receipt = RECEIPT + fingerprint(receipt)
            if "id" in entry:
                said = entry["id"], int(entry.get("key", "0"), 16), entry["concept"], entry["present"]
                time = str(entry.get("time") or "unknown")
                self._lines[receipt] = Answer(*said, asked=entry.get("asked") is True, time=time)
            else:
                self._lines[receipt] = Renaming(entry["concept"], entry["becomes"])
        return self._lines

    def append(self, id: str, concept: str, present: bool | None, key: int = 0, asked: bool = False) -> None:
        """Record whether `concept` is `present` in the picture. None withdraws the answer."""
        self._journal.append(
            {"id": id, "key": f"{key:016x}", "concept": concept, "present": present, "asked": asked}
        )

    def rename(self, concept: str, new: str) -> None:
        self._journal.append({"concept": concept, "becomes": new})

    def bind(self, keys_of: KeysByName) -> None:
        """Note which picture each line with only an id is about, before another can take that name."""
        names = {each.id for each in self.lines().values() if isinstance(each, Answer) and not each.key}
        if keys := names and {name: f"{key:016x}" for name, key in keys_of(names).items() if name in names}:
            self._journal.append({"bound": keys})

    def _note_pictures(self, keys: Mapping[str, str], names: Mapping[str, str]) -> None:
        """Give the lines that have only an id their `keys`. Format 2 noted their new `names` instead."""
        replaced = set(names.values()) - names.keys()
        for receipt, each in list(self._lines.items()):
            if isinstance(each, Answer) and each.id in replaced:
                del self._lines[receipt]
            elif isinstance(each, Answer) and not each.key:
                key = int(keys.get(each.id, "0"), 16)
                self._lines[receipt] = each._replace(id=names.get(each.id, each.id), key=key)


def _is_entry(value: Any) -> bool:
    match value:
        case {"id": str(), "concept": str(), "present": bool() | None}:
            return _is_key(value.get("key", "0"))
        case {"concept": str(), "becomes": str()}:
            return "id" not in value
        case {"bound": dict(keys)} | {"renamed": dict(keys)} if "concept" not in value:
            return "renamed" in value or all(map(_is_key, keys.values()))
    return False


def _is_key(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value) <= 16 and not value.strip("0123456789abcdef")
