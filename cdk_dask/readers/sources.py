"""Opening a user's table or list, by path or URL, with one clear message when that fails."""

from __future__ import annotations

import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from cdk_dask.errors import CdkError, InputError

if TYPE_CHECKING:
    from typing_extensions import TypeIs

PathLike = str | os.PathLike[str]
_PACKED = re.compile(r"\.(gz|bz2|xz|zip)$")
# A password may hold a slash. A port, and the `::` of a chain of URLs, start none.
_CREDENTIALS = r"(?<=://)(?:[^/@:]*:(?!:|\d+/).*|[^/]*)@"
_OBJECT_STORE = re.compile(r"\b(s3a?|gc?s|az)" + _CREDENTIALS.replace("(?<=://)", "://"))
# Their errors are no OSErrors, and may quote a key or an endpoint's password.
_NETWORK_LIBRARIES = ("botocore", "aiobotocore", "aiohttp")


def is_path(source: Any) -> TypeIs[PathLike]:
    return isinstance(source, str | os.PathLike)


def label_of(path: PathLike) -> str:
    """The path as messages show it: without a URL's password or signature."""
    text = os.fspath(path)
    return re.sub(rf"{_CREDENTIALS}|\?.*", "", text) if "://" in text else text


def name_of(path: PathLike) -> str:
    """The file's own name in lower case, without the suffix of its compression."""
    return _PACKED.sub("", label_of(path).split("::")[0].rsplit("/", 1)[-1].lower())


def cause_of(error: Exception, path: PathLike) -> str:
    if isinstance(error, FileNotFoundError):
        return "no such file"
    if _is_from_network(error):
        return f"{type(error).__name__}; check the address and the credentials"
    if label_of(path) != os.fspath(path):  # A library's message may repeat the URL's secret.
        return type(error).__name__
    return getattr(error, "strerror", None) or str(error)


@contextmanager
def reaching(path: PathLike, verb: str = "read", failure: type[CdkError] = InputError) -> Iterator[None]:
    """Give a failure of the disk or the network the file's name."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, OSError) or _is_from_network(error)):
            raise
        raise failure(f"Cannot {verb} {label_of(path)}: {cause_of(error, path)}.") from None


def locate(path: PathLike) -> tuple[Any, str]:
    """The path's fsspec file system, and its name there."""
    from fsspec.core import url_to_fs

    if _OBJECT_STORE.search(os.fspath(path)):
        raise InputError(
            f"The address of {label_of(path)} may not hold credentials. Set them in the environment."
        )
    try:
        fs, inner = url_to_fs(os.fspath(path))
    except (ValueError, ImportError) as error:  # An unknown protocol, or its package is missing.
        raise InputError(f"Cannot open {label_of(path)}: {cause_of(error, path)}") from None
    return fs, inner


@contextmanager
def open_bytes(path: PathLike) -> Iterator[IO[bytes]]:
    """The file, unpacked if its suffix says so."""
    label = label_of(path)
    try:
        if "://" not in label and Path(path).is_fifo():  # Readers open a file more than once.
            raise InputError(f"{label} is a pipe. Save its content to a file.")
        with reaching(path), ExitStack() as stack:
            fs, inner = locate(path)
            if inner.lower().endswith(".zip"):
                archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(fs.open(inner, "rb"))))
                yield stack.enter_context(archive.open(_only_member(archive, label)))
            else:
                yield stack.enter_context(fs.open(inner, "rb", compression="infer"))
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{label} is cut short or damaged ({error}). Copy it again.") from None


@contextmanager
def open_text(path: PathLike) -> Iterator[IO[str]]:
    label = label_of(path)
    if name_of(path).endswith((".xlsx", ".xls", ".ods", ".numbers")):
        raise InputError(f"{label} is a workbook. Save its sheet as CSV UTF-8.")
    with open_bytes(path) as file:
        try:
            yield io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 20, 0) : error.end + 10].decode("utf-8", "replace")
            raise InputError(f"{label} is not UTF-8 text, near {near!r}. Save it as UTF-8.") from None


def check_text(text: str, label: str) -> None:
    """UTF-16 without a byte-order mark decodes as UTF-8, full of zeros."""
    if "\0" in text:
        raise InputError(f"{label} is not UTF-8 text: it holds zero bytes. Save it as UTF-8.")


def _is_from_network(error: Exception) -> bool:
    return type(error).__module__.partition(".")[0] in _NETWORK_LIBRARIES


def _only_member(archive: zipfile.ZipFile, label: str) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(names) != 1:
        example = names[0] if names else "FILE"
        raise InputError(f"{label} holds {len(names)} files. Name one, as in zip://{example}::{label}")
    return names[0]
