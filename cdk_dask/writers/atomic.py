"""Output that appears whole or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from fsspec.implementations.local import LocalFileSystem

from cdk_dask.errors import InputError, StoreError
from cdk_dask.readers.sources import PathLike, label_of, locate, reaching


def naming(path: PathLike) -> AbstractContextManager[None]:
    """A full disk reaches Python with no file name."""
    return reaching(path, "write", StoreError)


def check_file(path: PathLike, overwrite: bool) -> None:
    with naming(path):
        fs, target = locate(path)
        if fs.isdir(target):
            raise InputError(f"{label_of(path)} is a folder. Name a file for the output.")
        if fs.exists(target) and not overwrite:
            raise InputError(f"{label_of(path)} exists. Choose another name, or pass --overwrite.")
        if isinstance(fs, LocalFileSystem):
            if Path(target).exists() and not Path(target).is_file():
                raise InputError(f"{label_of(path)} is a device or a pipe. Name a file for the output.")
            check_parent(Path(target))


def check_parent(target: Path) -> None:
    parent = next(folder for folder in target.parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"Cannot write {target}: {parent} is not a folder that you can write to.")


@contextmanager
def staging(fs: Any, target: str) -> Iterator[Path]:
    """A local name to build the output under: beside a local target, so that renaming it is atomic."""
    parent = Path(target).resolve().parent if isinstance(fs, LocalFileSystem) else Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    draft = parent / f".{Path(target).name[:40]}.{uuid.uuid4().hex[:12]}.partial"
    try:
        yield draft
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


@contextmanager
def whole_file(path: PathLike, overwrite: bool) -> Iterator[IO[bytes]]:
    """A file to fill, which takes the name `path` when the block ends without an error.

    It is compressed if its suffix says so. The caller wraps its writes in `naming`.
    """
    from fsspec.compression import compr
    from fsspec.utils import infer_compression

    check_file(path, overwrite)
    fs, target = locate(path)
    with ExitStack() as stack:
        with naming(path):
            draft = stack.enter_context(staging(fs, target))
            file = compr[infer_compression(target)](raw := draft.open("xb"), mode="w")
        stack.callback(close_quietly, raw)
        stack.callback(close_quietly, file)
        yield file
        with naming(path):
            file.close()
            raw.close()
            fs.invalidate_cache()
            check_file(path, overwrite)  # Another run may have taken the name meanwhile.
            _publish(draft, fs, target)


def close_quietly(file: Any) -> None:
    """After a failure, closing may fail too. The first error is the one to show."""
    with suppress(OSError, ValueError):
        file.close()


def _publish(draft: Path, fs: Any, target: str) -> None:
    if not isinstance(fs, LocalFileSystem):
        fs.put_file(str(draft), target)  # An object store shows an upload only when it is complete.
        return
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    if Path(target).exists():
        shutil.copymode(target, draft)
    draft.replace(Path(target).resolve())
