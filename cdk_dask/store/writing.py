"""Changing a store: claim it, build beside what is there, then commit by replacing the manifest."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cdk_dask.errors import DamagedStoreError, StoreError
from cdk_dask.store.claim import Claim
from cdk_dask.store.folder import Folder
from cdk_dask.store.manifest import CLAIMS, DATA, FORMAT, SCRATCH, read_contents, store_kind, write_manifest
from cdk_dask.store.metadata import DOCUMENT, fingerprint, list_arrays


@dataclass(frozen=True)
class Work:
    """Where one job builds: `data` stays once committed, `scratch` goes. Both are named by its inputs."""

    data: Folder
    scratch: Folder

    def finished(self) -> set[str]:
        return set((self.scratch / "done").names())

    def record(self, task: str, result: Any) -> None:
        """Say that a task has written all its blocks, and keep its small JSON result."""
        (self.scratch / "done").write_json(task, [result, fingerprint(result)])

    def recall(self, task: str) -> list[Any]:
        """`[result]` if the task has finished, else `[]`. A torn record counts as none."""
        try:
            result, checksum = json.loads((self.scratch / "done").read(task) or b"")
        except ValueError:
            return []
        return [result] if checksum == fingerprint(result) else []


class Writer:
    """`contents` is what the store holds now. Its `folders` entry lists each live folder's arrays."""

    def __init__(self, store: Folder, kind: str, claim: Claim) -> None:
        self.store, self._kind, self._claim = store, kind, claim
        self.contents = read_contents(store, kind)
        self.work: Work | None = None

    def begin(self, *inputs: Any) -> Work:
        """Resume the work that had exactly these inputs, and discard any other unfinished work."""
        # With the present contents in the name, new work can never land on live data.
        name = fingerprint(FORMAT, inputs, self.contents)
        self.work = Work(self.store / DATA / name, self.store / SCRATCH / name)
        self._sweep(keep=name)
        if self.store.is_local:
            for partial in Path(self.store.root).rglob("*.partial"):
                if partial.parent.name != CLAIMS:
                    partial.unlink(missing_ok=True)
        return self.work

    def commit(self, contents: dict[str, Any], paths: Iterable[str]) -> None:
        """Make `contents` the store's, and keep only the data folders that `paths` lead into."""
        known = (self.contents or {}).get("folders", {})
        live = sorted({"/".join(path.split("/")[:2]) for path in paths})
        folders = {name: known[name] if name in known else list_arrays(self.store / name) for name in live}
        contents = {**contents, "folders": folders}
        self._claim.confirm()
        write_manifest(self.store, self._kind, contents)
        self.contents = contents
        self.discard()

    def discard(self) -> None:
        """Remove all that the manifest does not refer to."""
        (self.store / SCRATCH).remove()
        self._sweep(keep=None)
        self.work = None

    def _sweep(self, keep: str | None) -> None:
        live = {*(self.contents or {}).get("folders", ()), f"{DATA}/{keep}", f"{SCRATCH}/{keep}"}
        for area in (SCRATCH, DATA):  # records first: none may outlive its blocks
            for name in (self.store / area).names():
                if name != DOCUMENT and f"{area}/{name}" not in live:
                    (self.store / area / name).remove()


@contextmanager
def writing(store: Folder, kind: str) -> Iterator[Writer]:
    """Claim the store, creating it if there is nothing there. Unfinished work stays, to be resumed."""
    if store_kind(store) is None and any(n != CLAIMS and ".partial" not in n for n in store.names()):
        raise StoreError(f"{store} exists and is not a {kind}; choose a new or empty folder")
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
            writer.discard()  # or every resume would meet the same chunk
            raise DamagedStoreError(
                f"{error}. The unfinished work is discarded; run the command again"
            ) from None
        finally:
            if is_new and writer.contents is None and store.names() == [CLAIMS, DOCUMENT]:
                (store / DOCUMENT).remove()  # refused before any work: leave no store behind
