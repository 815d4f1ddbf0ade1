"""The run's concept file beside the concepts that its model has, and those that the person has chosen."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from cdk_dask.app.session import Session
from cdk_dask.app.tabs import Conflict
from cdk_dask.errors import CdkError, InputError
from cdk_dask.matching import Concept
from cdk_dask.readers.concept_file import edit_concept, read_concepts
from cdk_dask.store import Folder
from cdk_dask.writers.atomic import naming

CHOICES = "app.json"
_PLACE = re.compile(r"^.*, line \d+: |, at line \d+")


class Choices(msgspec.Struct):
    """`chosen` are names in the file. `renamed` leads from those of the `model`, by its version, to them."""

    chosen: list[str] = []
    renamed: dict[str, str] = {}
    model: str = ""


class ConceptList:
    """`learned` are the model's concepts. The file is read again whenever it has changed."""

    def __init__(self, session: Session) -> None:
        self._session, self._file = session, session.run.concept_file
        self.learned: list[Concept] = session.model.by_concept("concepts")
        self.listed = {concept.name: concept for concept in self.learned}
        self.stamp: list[int] | None = None
        self.obstacle: str | None = None
        self.catch_up()

    def catch_up(self) -> None:
        paths = [self._session.folder / CHOICES, *([Path(self._file)] if self._file else [])]
        if (stamp := [path.stat().st_mtime_ns if path.exists() else 0 for path in paths]) == self.stamp:
            return
        self.stamp, self.obstacle, self._choices = stamp, None, Choices()
        with suppress(OSError, msgspec.DecodeError):  # Nothing in it is precious.
            self._choices = msgspec.json.decode(paths[0].read_bytes(), type=Choices)
        try:
            self.listed = {each.name: each for each in read_concepts(self._file or self.learned)}
        except CdkError as error:
            self.obstacle = f"The concept file cannot be read, so Apply would fail. {error}"
        renamed = self._choices.renamed if self._choices.model == self._session.model.version else {}
        taken, chosen = set(renamed.values()), set(self._choices.chosen)
        # By column: what the file now says of each of the model's concepts, if anything.
        self.successors = [
            self.listed.get(renamed.get(each.name, "" if each.name in taken else each.name))
            for each in self.learned
        ]
        self.chosen = [column for column, each in enumerate(self.successors) if each and each.name in chosen]
        kept = {each.name for each in self.successors if each}
        self.added = [each for each in self.listed.values() if each.name not in kept]

    def waits(self, column: int) -> str | None:
        """What Apply will do to one of the model's concepts."""
        old, new = self.learned[column], self.successors[column]
        return (
            "removed" if not new else "renamed" if new.word != old.word else "changed" if new != old else None
        )

    def waiting(self) -> list[tuple[str, str]]:
        """Each change that waits for Apply, with its concept's name."""
        changes = [((self.successors[c] or old).name, self.waits(c)) for c, old in enumerate(self.learned)]
        return [(name, how) for name, how in changes if how] + [(each.name, "added") for each in self.added]

    def asked(self) -> list[int]:
        """The columns that questions are about."""
        return self.chosen or [column for column, each in enumerate(self.successors) if each]

    def choose(self, name: str, chosen: bool) -> None:
        """`name` is the file's."""
        others = [each for each in self._choices.chosen if each != name]
        self._save(msgspec.structs.replace(self._choices, chosen=others + [name] * chosen))

    def edit(self, old: Concept | None, new: Concept | None) -> Callable[[ConceptList], None]:
        """Put `new` in the place of `old`; either may be None. Returns what undoes that in a later list."""
        if self._file is None or not Folder.at(self._file).is_local:
            raise InputError(
                "This run’s concepts are not in a file on this machine, so they cannot be changed here."
            )
        path, names = Path(self._file).resolve(), list(self.listed)
        try:
            after = edit_concept(
                path, old.name if old else None, replace(new, write=old.write) if old and new else new
            )
        except InputError as error:
            words = _PLACE.sub("", str(error)).replace(str(path), "the concept file")
            raise InputError(words[0].upper() + words[1:]) from None
        before = path.read_bytes()
        _replace(path, after)
        # The order stays. Other names change too, where two concepts come to share a word or cease to.
        kept = [name for name in names if new or name != (old and old.name)]
        pairs = zip(kept, (each.name for each in read_concepts(path)), strict=False)
        self._rename(renamed := {was: now for was, now in pairs if was != now})

        def undo(later: ConceptList) -> None:
            if path.read_bytes() != after:
                raise Conflict("The concept file has been changed since, so that was not undone.")
            _replace(path, before)
            later._rename({now: was for was, now in renamed.items()})

        return undo

    def _rename(self, names: dict[str, str]) -> None:
        """The answers and the stars follow."""
        for was, now in names.items():
            self._session.preview.rename(was, now)
        pairs = [
            (old.name, names.get(new.name, new.name))
            for old, new in zip(self.learned, self.successors, strict=True)
            if new
        ]
        chosen = [names.get(name, name) for name in self._choices.chosen]
        self._save(
            Choices(chosen, {old: new for old, new in pairs if old != new}, self._session.model.version)
        )

    def _save(self, choices: Choices) -> None:
        self._session.place.folder.write(CHOICES, msgspec.json.encode(choices))
        self.stamp = None
        self.catch_up()


def _replace(path: Path, content: bytes) -> None:
    """It is a person's own file, so a kill or a full disk must leave it whole."""
    draft = path.with_name(f".{path.name}.draft")
    with naming(path):
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
