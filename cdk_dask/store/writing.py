"""Changing a store: claim it, build beside what is there, then commit by replacing the manifest."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cdk_dask import __version__
from cdk_dask.errors import DamagedStoreError, InputError, StoreError
from cdk_dask.store.claim import Claim
from cdk_dask.store.completeness import verify_folders, whole_arrays
from cdk_dask.store.disk import PARTIAL, is_partial
from cdk_dask.store.folder import PERMIT, Folder, check_permit
from cdk_dask.store.manifest import CLAIMS, DATA, FORMAT, SCRATCH, read_contents, store_kind, write_manifest
from cdk_dask.store.metadata import DOCUMENT, fingerprint

log = logging.getLogger("cdk_dask")
_RECORDS = "done"
_JOB = "[0-9a-f]{16}"  # the name of a job's folders
# All that a job writes in them: Zarr's documents and chunks, records and drafts. Nothing else is removed.
_OWN_FILES = rf"(.*/)?(zarr[.]json|c(/\d+)+|{PARTIAL}(/.*)?|{_RECORDS}/[^/.]+)"
# The addresses of data folders that outlast a commit, since a run folder still shows them.
RETAINED: ContextVar[Collection[str]] = ContextVar("retained", default=())


@dataclass(frozen=True)
class Work:
    """Where one job builds: `data` stays once committed, `scratch` goes. Both are named by its inputs."""

    data: Folder
    scratch: Folder
    permit: Folder | None = None

    def part(self, *inputs: Any) -> Work:
        """Folders and records for a step that is resumed only if these `inputs` are the same too."""
        name = fingerprint(inputs)
        return Work(self.data / name, self.scratch / name, self.permit)

    def last_part(self, *inputs: Any) -> Work:
        """The `part` that writes the data. What such a part wrote from other inputs is removed."""
        part = self.part(*inputs)
        for name in _jobs(self.data.names()) - {part.data.name}:
            (self.scratch / name).remove(only=_OWN_FILES)
            (self.data / name).remove(only=_OWN_FILES)
        return part

    def finished(self) -> set[str]:
        return set((self.scratch / _RECORDS).names())

    def record(self, task: str, result: Any) -> None:
        """Say that a task has written all its blocks, and keep its small JSON result."""
        (self.scratch / _RECORDS).write_json(task, [result, fingerprint(result)])

    def recall(self, task: str) -> list[Any]:
        """`[result]` if the task has finished, else `[]`. A torn record counts as none."""
        try:
            result, checksum = json.loads((self.scratch / _RECORDS).read(task) or b"")
        except (TypeError, ValueError):
            return []
        return [result] if checksum == fingerprint(result) else []

    def once(self, task: str, action: Callable[[], Any]) -> Any:
        """The task's result, running `action` unless it is recorded. It stops if the store's claim ends."""
        if kept := self.recall(task):
            return kept[0]
        before = PERMIT.set(self.permit)
        try:
            check_permit()
            result = json.loads(json.dumps(action()))  # just as a resumed job will read it
            self.record(task, result)
        finally:
            PERMIT.reset(before)
        return result


class Writer:
    """`contents` is what the store holds now. Its `folders` entry lists each live folder's arrays."""

    def __init__(self, store: Folder, kind: str, claim: Claim) -> None:
        self.store, self._kind, self._claim = store, kind, claim
        self.contents = read_contents(store, kind)
        self.work: Work | None = None
        self.has_begun = self._resumed = False
        self._sweep(keep=_unfinished(store, self.contents))  # a writer may have died just after its commit

    def begin(self, *inputs: Any) -> Work:
        """Resume the work that had exactly these inputs, and discard any other unfinished work."""
        # The name depends on the present contents too, so it is never that of a folder in use.
        name = fingerprint(FORMAT, __version__, inputs, self.contents)
        if _unfinished(self.store, self.contents) - {name}:
            log.info("%s: discarding unfinished work that had other inputs, settings or blocks", self.store)
        self._sweep(keep={name})
        for area in (DATA, SCRATCH) if self.store.is_local else ():
            for draft in list(Path(self.store.root, area).rglob("*.partial")):
                if is_partial(draft.name):
                    Folder(str(draft)).remove()
        self.work = Work(self.store / DATA / name, self.store / SCRATCH / name, self._claim.permit)
        self.has_begun, self._resumed = True, bool(self.work.finished())
        return self.work

    def commit(self, contents: dict[str, Any], paths: Iterable[str]) -> None:
        """Make `contents` the store's, and keep only the data folders that `paths` lead into."""
        known = (self.contents or {}).get("folders", {})
        live = sorted({"/".join(path.split("/")[:2]) for path in paths})
        try:
            folders = {
                name: known[name] if name in known else whole_arrays(self.store / name) for name in live
            }
            if (
                self._resumed and self.store.is_local
            ):  # after a power cut, a finished task's chunks may be bad
                verify_folders(self.store, folders)
        except DamagedStoreError as error:
            raise self.give_up(error) from None
        # Waiting for the disk is worth it only if a power cut could cost what the store already holds.
        replacing = self.contents is not None
        if replacing and self.store.is_local:
            last_commit = Path(self.store.root, DOCUMENT).stat().st_mtime
            for name in live:  # an append writes into folders that are known already
                (self.store / name).sync(since=last_commit if name in known else 0)
        contents = {**contents, "folders": folders}
        self._claim.confirm()
        write_manifest(self.store, self._kind, contents, synced=replacing)
        self.contents = contents
        self.discard()

    def discard(self) -> None:
        """Remove all that the manifest does not refer to."""
        self._sweep(keep=())
        (self.store / SCRATCH).remove(only=re.escape(DOCUMENT))
        self.work = None

    def give_up(self, error: DamagedStoreError) -> DamagedStoreError:
        """Discard work that is damaged, or every resume would meet the same chunk."""
        self.discard()
        return DamagedStoreError(f"{error}. The unfinished work is discarded; run the command again")

    def _sweep(self, keep: Collection[str]) -> None:
        self._claim.confirm()
        _remove_jobs(self.store, keep, (self.contents or {}).get("folders", ()))


def _remove_jobs(store: Folder, keep: Collection[str] = (), live: Collection[str] = ()) -> None:
    """Remove drafts, and what jobs wrote, except the jobs named in `keep` and the `live` folders."""
    areas = [store, store / DATA, store / SCRATCH]
    listed = store.each(Folder.names, areas)
    for job in _jobs(listed[2]).difference(keep):
        # The records go first, or an interruption could leave one whose chunks are gone.
        (store / SCRATCH / job / _RECORDS).remove(only=f"[^/.]+|{PARTIAL}")
        (store / SCRATCH / job).remove(only=_OWN_FILES)
    for job in _jobs(listed[1]).difference(keep):
        if f"{DATA}/{job}" not in live and str(store / DATA / job) not in RETAINED.get():
            (store / DATA / job).remove(only=_OWN_FILES)
    for area, names in zip(areas, listed, strict=True):
        for name in filter(is_partial, names):
            (area / name).remove()


def remove_store(store: Folder) -> None:
    """Remove a store, if one is there. Files in it that we did not write stay."""
    if store_kind(store):
        _remove_jobs(store)
        store.remove(only=rf"(({DATA}|{SCRATCH})/)?zarr[.]json")


def check_outside_stores(place: Folder) -> None:
    """A store's folder is replaced, copied and shared whole, so nothing else is written into it."""
    above = place
    while above != (above := above.parent):
        with suppress(StoreError):  # a folder that we may not read, or another program's Zarr group
            if kind := store_kind(above):
                raise InputError(f"{place} is inside the {kind} {above}; choose a place outside it")


@contextmanager
def writing(store: Folder, kind: str) -> Iterator[Writer]:
    """Claim the store, creating it if there is nothing there. Unfinished work stays, to be resumed."""
    if store_kind(store) is None:
        if any(name != CLAIMS and not is_partial(name) for name in store.names()):
            raise StoreError(f"{store} exists and is not a {kind}; choose a new or empty folder")
        check_outside_stores(store)
    read_contents(store, kind)
    with Claim(store) as claim:
        is_new = store_kind(store) is None
        if is_new:
            write_manifest(store, kind, None)
        writer = Writer(store, kind, claim)
        try:
            yield writer
        except DamagedStoreError as error:
            work = writer.work
            if work is None or not any(f.inside in str(error) for f in (work.data, work.scratch)):
                raise
            raise writer.give_up(error) from None
        finally:
            # After `begin` a task may still be writing, so the folder must stay marked as a store.
            if is_new and writer.contents is None and not writer.has_begun:
                (store / DOCUMENT).remove()  # refused before any work: leave no store behind


def unfinished_bytes(store: Folder) -> int:
    """The room that unfinished work takes, which the next writer either uses or frees."""
    kind = store_kind(store)
    names = _unfinished(store, read_contents(store, kind)) if kind else ()
    return sum(sum((store / area / name).files().values()) for area in (DATA, SCRATCH) for name in names)


def _unfinished(store: Folder, contents: dict[str, Any] | None) -> set[str]:
    live = (contents or {}).get("folders", ())
    return {job for job in _jobs((store / SCRATCH).names()) if f"{DATA}/{job}" not in live}


def _jobs(names: list[str]) -> set[str]:
    return {name for name in names if re.fullmatch(_JOB, name)}
