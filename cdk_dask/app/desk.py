"""All that the app holds, behind one lock."""

from __future__ import annotations

import io
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import RLock

from cdk_dask.app.concept_list import ConceptList
from cdk_dask.app.refitting import Refitting
from cdk_dask.app.session import Change, Session
from cdk_dask.app.sidecars import Sidecars
from cdk_dask.app.tabs import Tabs
from cdk_dask.archive.roots import Folders
from cdk_dask.collection.catalogue import PictureFiles
from cdk_dask.errors import CdkError
from cdk_dask.reporting.picture_source import PictureSource

SIDES = {"small": 400, "large": 1400}  # pixels


class Desk:
    """`images` is the pictures' folder, if not the collection's."""

    def __init__(self, folder: Path, images: Folders | None) -> None:
        self.folder, self._images, self._lock = folder, images, RLock()
        self.tabs, self.skipped, self.revision = Tabs(), set[tuple[str, str]](), 0
        self.background = ThreadPoolExecutor(1)  # for the report and the sidecars, one job at a time
        self.sidecars = Sidecars(folder, self.background)
        self.refitting: Refitting | None = None
        self.applied: dict[str, Change] | None = None  # what the last Apply changed, once it has ended
        self._show(Session(folder))

    @contextmanager
    def current(self) -> Iterator[Session]:
        """The lock, and the run as it is now."""
        with self._lock:
            if not self.is_refitting:
                with suppress(CdkError):  # A `run` elsewhere may be half way. The last result still serves.
                    self._follow_folder()
            self.session.catch_up()
            self.concepts.catch_up()
            yield self.session

    @property
    def is_refitting(self) -> bool:
        return self.refitting is not None and self.refitting.is_running

    def picture(self, image: str, size: str) -> bytes | None:
        """A JPEG; or None, unless it is one of the collection's own, readable, and as the run saw it."""
        if (row := self.session.rows.get(image)) is None:
            return None
        if (found := self.pictures.load(image, SIDES[size], partial(self._files.holds, row))) is None:
            return None
        found.save(data := io.BytesIO(), "JPEG", quality=85)
        return data.getvalue()

    def warm_up(self) -> None:
        """Do the slow part of the first requests while the person is still opening the page."""
        with suppress(CdkError):  # The page will meet the same error, and show it.
            self.session.preview.prepare()
            for column in [0, *self.session.preview.changed]:
                with self._lock:  # Taken for each concept, so that a request need not wait for all.
                    if column < len(self.session.concepts):
                        self.session.counts(column), self.session.progress(column)
                time.sleep(0.001)

    def close(self) -> None:
        self.background.shutdown(cancel_futures=True)
        if self.refitting is not None:
            self.refitting.stop()

    def _follow_folder(self) -> None:
        earlier, is_ours = self.session, self.refitting is not None and self.applied is None
        if is_ours:
            self.applied = {}
        if earlier.place.stamp == earlier.stamp:
            return
        self._show(session := Session(self.folder))
        self.background.submit(self.warm_up)
        self.revision += 1
        self.refitting, self.applied = (self.refitting, {}) if is_ours else (None, None)
        if session.edition != earlier.edition:  # Whatever is remembered by row or id is void.
            self.tabs, self.skipped = Tabs(), set()
        elif is_ours:
            self.applied = session.changes_since(earlier)

    def _show(self, session: Session) -> None:
        self.pictures = PictureSource(session.ids, self._images, session.collection.picture_folders)
        self.concepts, self._files = ConceptList(session), PictureFiles(session.collection)
        self.session = session
