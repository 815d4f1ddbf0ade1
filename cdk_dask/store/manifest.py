"""A store's root document: its kind, its format and its contents. Replacing it is what commits a change."""

from __future__ import annotations

from typing import Any

from cdk_dask.errors import DamagedStoreError, StoreError
from cdk_dask.store.folder import Folder
from cdk_dask.store.metadata import DOCUMENT, facts_in, read_facts, write_group

FORMAT = 3
DATA, SCRATCH, CLAIMS = "data", "scratch", "claims"


def store_kind(store: Folder) -> str | None:
    """ "collection", "model" or "scratch"; None if no store of ours is there."""
    facts = read_facts(store, checked=False)
    return None if facts is None else facts.get("kind")


def read_manifest(store: Folder, kind: str) -> dict[str, Any]:
    """The contents of a finished store, with its `format`."""
    facts = _checked_facts(store, kind)
    if facts is None:
        raise StoreError(f"{store}: there is no {kind} here")
    if facts["contents"] is None:
        raise StoreError(f"{store}: this {kind} is unfinished; run the command that began it again to resume")
    return facts["contents"] | {"format": facts["format"]}


def read_contents(store: Folder, kind: str) -> dict[str, Any] | None:
    """None if nothing has been committed."""
    facts = _checked_facts(store, kind)
    return facts and facts["contents"]


def _checked_facts(store: Folder, kind: str) -> dict[str, Any] | None:
    facts = facts_in(store, raw := store.read(DOCUMENT), checked=False)
    if facts is None:
        return None
    # Before the checksum, which a later format may compute in another way.
    if isinstance(facts.get("format"), int) and facts["format"] > FORMAT:
        raise StoreError(
            f"{store} has format {facts['format']}, and this cdk-dask reads up to format {FORMAT}; upgrade it"
        )
    facts = facts_in(store, raw) or {}
    if facts["kind"] != kind:
        raise StoreError(f"{store} is a {facts['kind']}, not a {kind}")
    return facts


def write_manifest(store: Folder, kind: str, contents: dict[str, Any] | None, synced: bool = False) -> None:
    write_group(store, {"kind": kind, "format": FORMAT, "contents": contents}, synced)


def unreadable(place: Folder, what: str) -> StoreError:
    """The error for a missing or bad file of the array at `place`."""
    folder = "/".join(place.inside.split("/")[:2])
    if folder.startswith(f"{DATA}/") and not Folder(place.root, folder.replace(DATA, SCRATCH, 1)).names():
        contents = (read_facts(Folder(place.root)) or {}).get("contents")
        if contents and folder not in contents["folders"] and not Folder(place.root, folder).names():
            return StoreError(f"{place.root} has been replaced since it was opened; open it again")
    return DamagedStoreError(f"{place.root} is damaged: {what}")
