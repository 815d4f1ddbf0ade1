"""Models' files from Hugging Face: from its cache if they are there, and else by a download that resumes."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock


def assets_folder() -> Path:
    """Our own place beside the cache of models."""
    return Path(_library().constants.HF_ASSETS_CACHE, "cdk-dask")


def cached(name: str, revision: str, patterns: Sequence[str]) -> Path | None:
    """The model's folder in the cache, unless the cache knows that files like `patterns` are missing."""
    with suppress(OSError):
        wanted = {"revision": revision, "allow_patterns": list(patterns)}
        return Path(_library().snapshot_download(name, **wanted, local_files_only=True))
    return None


def download(name: str, revision: str, patterns: Sequence[str]) -> Path:
    """Only files like `patterns` are fetched, so neither pickles nor code arrive."""
    hub = _library()
    try:
        for file in hub.list_repo_files(name, revision=revision):
            if file.endswith(".safetensors") and any(fnmatch(file, pattern) for pattern in patterns):
                _fetch_in_pieces(name, revision, file)
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
    except Exception as error:  # Those of its HTTP client are no OSError.
        raise OSError(" ".join(str(error).split())) from None


def _fetch_in_pieces(name: str, revision: str, file: str) -> None:
    """Put a large `file` where the library will find it. Its own download starts from nothing each time."""
    from huggingface_hub.file_download import http_get, repo_folder_name
    from huggingface_hub.utils import build_hf_headers

    hub = _library()
    if isinstance(hub.try_to_load_from_cache(name, file, revision=revision), str):
        return
    address = hub.hf_hub_url(name, file, revision=revision)
    facts = hub.get_hf_file_metadata(address)
    blobs = Path(hub.constants.HF_HUB_CACHE, repo_folder_name(repo_id=name, repo_type="model"), "blobs")
    whole = blobs / Path(facts.etag).name
    blobs.mkdir(parents=True, exist_ok=True)
    with FileLock(whole.with_suffix(".part.lock")):  # Workers may share the cache.
        if whole.exists():
            return
        with (part := whole.with_suffix(".part")).open("a+b") as held:
            sizes = {"resume_size": held.tell(), "expected_size": facts.size}
            http_get(address, held, headers=build_hf_headers(), displayed_filename=file, **sizes)
            held.seek(0)
            # A file under Git LFS, as every large one is, is named by its SHA-256.
            sound = len(whole.name) != 64 or hashlib.file_digest(held, "sha256").hexdigest() == whole.name
        if not sound:
            part.unlink()
            raise OSError(f"{file} arrived damaged")
        part.replace(whole)


@cache
def _library() -> Any:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # It may have been imported before.
    return huggingface_hub
