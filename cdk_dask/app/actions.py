"""All that the page can ask of the server. Each action's arguments are checked against its annotations."""

from __future__ import annotations

import io
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from inspect import Parameter, signature
from pathlib import Path
from threading import RLock
from typing import Annotated, Any, Literal

import msgspec

from cdk_dask.answers.audit import Audit
from cdk_dask.app import browse, text_search
from cdk_dask.app.refitting import Refitting
from cdk_dask.app.session import Session
from cdk_dask.collection.catalogue import PictureFiles
from cdk_dask.errors import CdkError, InputError
from cdk_dask.readers.sources import PathLike
from cdk_dask.reporting.picture_source import PictureSource
from cdk_dask.run_folder.folder import RECORD

SIDES = {"small": 400, "large": 1400}  # pixels
Count = Annotated[int, msgspec.Meta(ge=1, le=100)]
Phrase = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
ListName = Literal["assigned", "added", "doubted", "others"]
ARGUMENTS: dict[str, type[msgspec.Struct]] = {}


def _action(method: Callable[..., Any]) -> Callable[..., Any]:
    _, *parameters = signature(method, eval_str=True).parameters.values()
    fields: list[Any] = [
        (p.name, p.annotation) if p.default is Parameter.empty else (p.name, p.annotation, p.default)
        for p in parameters
    ]
    ARGUMENTS[method.__name__] = msgspec.defstruct(method.__name__, fields, forbid_unknown_fields=True)
    return method


class Actions:
    """Safe for several threads. `images` is the pictures' folder, if not the collection's."""

    def __init__(self, folder: Path, images: PathLike | None) -> None:
        self._folder, self._images, self._lock = folder, images, RLock()
        self._refitting: Refitting | None = None
        self._open()

    def call(self, name: str, body: bytes) -> Any:
        """Run the action `name` with the JSON object `body` as its arguments."""
        try:
            arguments = msgspec.json.decode(body, type=ARGUMENTS[name])
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(f"The request was not understood: {error}") from None
        return getattr(self, name)(**msgspec.structs.asdict(arguments))

    def picture(self, image: str, size: str) -> bytes | None:
        """A JPEG; or None, unless it is one of the collection's own, readable, and as the run saw it."""
        if (row := self._session.rows.get(image)) is None:
            return None
        if (found := self._pictures.load(image, SIDES[size], partial(self._files.holds, row))) is None:
            return None
        found.save(data := io.BytesIO(), "JPEG", quality=85)
        return data.getvalue()

    def warm_up(self) -> None:
        """Do the slow part of the first requests while the person is still opening the page."""
        with suppress(CdkError):  # The page will meet the same error, and show it.
            self.questions(1)
            session = self._session
            for column in range(len(session.concepts)):
                with self._lock:  # Taken for each concept, so that a request need not wait for all.
                    session.counts(column)
                time.sleep(0.001)

    def close(self) -> None:
        if self._refitting is not None:
            self._refitting.stop()

    @_action
    def overview(self) -> dict[str, Any]:
        with self._current() as session:
            return {
                "name": self._folder.name,
                "note": session.run.note,
                "images": len(session.ids),
                "concepts": session.concepts,
                "has_pictures": bool(self._pictures.folders),
                "no_search": text_search.obstacle(session),
                **session.progress(),
            }

    @_action
    def questions(self, count: Count, concept: str | None = None, one_concept: bool = False) -> Any:
        with self._current() as session:
            return session.ask(count, concept, one_concept)

    @_action
    def answer(self, id: str, concept: str, present: bool | None) -> Any:
        with self._current() as session:
            return {"earlier": session.answer(id, concept, present), **session.progress()}

    @_action
    def undo(self, id: str, concept: str, given: bool | None, earlier: bool | None) -> Any:
        with self._current() as session:
            session.undo(id, concept, given, earlier)
            return session.progress()

    @_action
    def skip(self, id: str, concept: str) -> None:
        with self._current() as session:
            session.skip(id, concept)

    @_action
    def concepts(self) -> Any:
        with self._current() as session:
            return browse.concepts(session)

    @_action
    def concept(self, name: str, kind: ListName, lowest_first: bool, seen: list[str]) -> Any:
        with self._current() as session:
            return browse.concept_page(session, name, kind, lowest_first, seen)

    @_action
    def photo(self, id: str) -> Any:
        with self._current() as session:
            return browse.photo(session, id)

    @_action
    def reasons(self, id: str, concept: str) -> Any:
        with self._current() as session:
            if self._is_refitting():
                raise InputError("The model is being refitted. Its reasons will be back when that is done.")
            return browse.reasons(session, id, concept)

    @_action
    def named(self, text: Phrase) -> Any:
        return browse.named(self._session, text)

    @_action
    def search(self, text: Phrase) -> Any:
        return text_search.search(self._session, text)  # Not under the lock: it may take seconds.

    @_action
    def add_concept(self, name: Phrase, description: Phrase) -> None:
        with self._current() as session:
            text_search.add_concept(session, name, description)

    @_action
    def audit(self) -> Any:
        with self._current():
            return self._the_audit().state()

    @_action
    def audit_answer(self, version: str, id: str, present: list[str] | None) -> Any:
        with self._current() as session:
            self._the_audit().answer(version, session.row(id), present)
            return self.audit()

    @_action
    def audit_undo(self, id: str) -> Any:
        with self._current() as session:
            self._the_audit().withdraw(session.row(id))
            return self.audit()

    @_action
    def apply(self) -> Any:
        with self._lock:
            if not self._is_refitting():
                self.close()
                self._refitting = Refitting(self._folder)
            return self.applying()

    @_action
    def applying(self) -> Any:
        with self._current() as session:
            progress = {"state": "idle"} if self._refitting is None else self._refitting.progress()
            return progress | {"new_concepts": text_search.new_concepts(session)}

    @contextmanager
    def _current(self) -> Iterator[Session]:
        with self._lock:
            if not self._is_refitting() and self._stamp() != self._opened:
                with suppress(CdkError):  # A `run` elsewhere may be half way. The last result still serves.
                    self._open()
            self._session.catch_up()
            yield self._session

    def _open(self) -> None:
        self._opened = self._stamp()
        session = Session(self._folder)
        self._pictures = PictureSource(session.ids, self._images, session.collection.picture_folders)
        self._session, self._files = session, PictureFiles(session.collection)
        self._audit: Audit | None = None

    def _the_audit(self) -> Audit:
        session = self._session
        self._audit = self._audit or Audit(
            self._folder, session.written, session.keys, session.matches.toarray()
        )
        return self._audit

    def _stamp(self) -> int | None:
        """Changes when a run or a refit writes the folder."""
        record = self._folder / RECORD
        return record.stat().st_mtime_ns if record.exists() else None

    def _is_refitting(self) -> bool:
        return self._refitting is not None and self._refitting.is_running
