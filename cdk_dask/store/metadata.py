"""The `zarr.json` documents of groups and arrays, each carrying a checksum of what we rely on."""

from __future__ import annotations

import hashlib
import json
from functools import cache
from typing import Any

import numpy as np

from cdk_dask.errors import DamagedStoreError
from cdk_dask.store.folder import Folder

DOCUMENT = "zarr.json"
_KEY = "cdk_dask"


def fingerprint(*values: Any) -> str:
    """A short digest of plain JSON data."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def write_group(folder: Folder, facts: dict[str, Any], synced: bool) -> None:
    folder.write(DOCUMENT, _group_document({_KEY: facts, "checksum": fingerprint(facts)}), synced=synced)


def write_array(folder: Folder, facts: dict[str, Any]) -> None:
    """Describe an array of `shape`, `chunks`, `dtype` and `compressed`, leaving any chunks in place."""
    document = json.loads(_array_template(facts["dtype"], facts["compressed"]))
    document["shape"] = facts["shape"]
    document["chunk_grid"]["configuration"]["chunk_shape"] = facts["chunks"]
    document["attributes"] = {_KEY: facts, "checksum": _checksum(document, facts)}
    folder.write(DOCUMENT, json.dumps(document, indent=2).encode())


def write_plain_group(folder: Folder) -> None:
    """Zarr readers find an array only through such groups."""
    folder.write(DOCUMENT, _plain_group_document())


def read_facts(folder: Folder, checked: bool = True) -> dict[str, Any] | None:
    """What was given to `write_group` or `write_array`, or None if this is no node of ours."""
    return facts_in(folder, folder.read(DOCUMENT), checked)


def facts_in(folder: Folder, raw: bytes | None, checked: bool = True) -> dict[str, Any] | None:
    if raw is None:
        return None
    try:
        document = json.loads(raw)
        attributes = document.get("attributes", {})
        facts = attributes.get(_KEY)
        if facts is not None and checked and attributes["checksum"] != _checksum(document, facts):
            raise ValueError
    except (ValueError, KeyError, AttributeError):
        raise DamagedStoreError(f"{folder}/{DOCUMENT} is damaged: it fails its checksum") from None
    return facts


def _checksum(document: dict[str, Any], facts: dict[str, Any]) -> str:
    """An array's also covers Zarr's own description, by which other programs read it."""
    if document["node_type"] == "group":
        return fingerprint(facts)
    return fingerprint(facts, {key: value for key, value in document.items() if key != "attributes"})


@cache
def _array_template(dtype: str, compressed: bool) -> bytes:
    """Zarr's document for any such array, but for its sizes. Zarr is slow to make one."""
    import zarr
    from zarr.codecs import BloscCodec, Crc32cCodec

    squeeze = [BloscCodec(cname="blosclz", clevel=1, shuffle="shuffle")] if compressed else []
    documents: dict[str, Any] = {}
    kind = str if dtype == "object" else np.dtype(dtype)
    zarr.create_array(documents, shape=(1,), dtype=kind, compressors=[*squeeze, Crc32cCodec()])
    return documents[DOCUMENT].to_bytes()


def _group_document(attributes: dict[str, Any]) -> bytes:
    import zarr

    documents: dict[str, Any] = {}
    zarr.create_group(documents, attributes=attributes)
    return documents[DOCUMENT].to_bytes()


@cache
def _plain_group_document() -> bytes:
    return _group_document({})
