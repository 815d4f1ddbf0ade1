"""A user's file by path or URL: its name, its bytes, its lines, and one clear message for each failure."""

from __future__ import annotations

import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from isal import igzip, isal_zlib

from cdk_dask.errors import CdkError, InputError

if TYPE_CHECKING:
    from typing_extensions import TypeIs

PathLike = str | os.PathLike[str]
Line = tuple[int, str]  # its number and its text

LONGEST_LINE = 32 << 20
_READ_AHEAD = 2 << 20  # bytes. By default, S3's client would fetch 50 MB to read a header
_PACKED = re.compile(r"\.(gz|bz2|xz|zip)$", re.IGNORECASE)
# A password may hold a slash. A port, the `::` of a chain of URLs and Azure's container@account are none.
_CREDENTIALS = r"(?<=://)(?:[^/@:]*:(?!:|\d+/).*|(?<!az://)(?<!abfs://)(?<!abfss://)[^/]*)@"
_OBJECT_STORE = re.compile(r"\b(s3a?|gc?s|az|abfss?)://" + _CREDENTIALS)
# Their errors are no OSErrors, and may quote a key or an endpoint's password.
_NETWORK_LIBRARIES = ("botocore", "aiobotocore", "aiohttp")
_DAMAGE: Any = (EOFError, zlib.error, isal_zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)
# A file may claim this much whatever its size, and this much more for each of its bytes.
_FREE_ROWS, _ROWS_A_BYTE = 100_000, 10
_FREE_VALUES, _VALUES_A_BYTE = 50_000_000, 10_000


def is_path(source: Any) -> TypeIs[PathLike]:
    return isinstance(source, str | os.PathLike)


def label_of(path: PathLike) -> str:
    """The path as messages show it: without a URL's password or signature."""
    text = os.fspath(path)
    return re.sub(rf"{_CREDENTIALS}|\?.*", "", text) if "://" in text else text


def name_of(path: PathLike) -> str:
    """The file's own name in lower case, without the suffix of its compression."""
    return File(os.fspath(path), "").name.lower()


def cause_of(error: Exception, path: PathLike) -> str:
    if isinstance(error, FileNotFoundError):
        return "no such file"
    if _is_from_network(error):
        return f"{type(error).__name__}; check the address and the credentials"
    if label_of(path) != os.fspath(path):  # A library's message may repeat the URL's secret.
        return type(error).__name__
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


@contextmanager
def reaching(path: PathLike, verb: str = "read", failure: type[CdkError] = InputError) -> Iterator[None]:
    """Give a failure of the disk or the network the name of `path`, as a `failure` to `verb` it."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, OSError) or _is_from_network(error)):
            raise
        raise failure(f"Cannot {verb} {label_of(path)}: {cause_of(error, path)}.") from None


def storage_options(protocol: str) -> dict[str, Any]:
    """No remembered listings, since other processes write too, and patience with an absent S3 server."""
    from fsspec.config import conf

    options: dict[str, Any] = {"use_listings_cache": False}
    if protocol in ("s3", "s3a"):
        options["max_concurrency"] = 1  # With more, s3fs asks for each object's size before it fetches it.
    if protocol in ("s3", "s3a") and "AWS_MAX_ATTEMPTS" not in os.environ:
        # The pauses are random, and add up to 85 s on average and almost never to less than 20 s.
        retries = {"retries": {"mode": "standard", "total_max_attempts": 13}}
        options["config_kwargs"] = retries | conf.get("s3", {}).get("config_kwargs", {})
    return options


def locate(path: PathLike) -> tuple[Any, str]:
    """The path's fsspec file system, and its name there."""
    from fsspec.core import url_to_fs
    from fsspec.implementations.local import LocalFileSystem, make_path_posix

    if "://" not in (text := os.fspath(path)):  # A URL parser would take "::" for a chain of protocols.
        return LocalFileSystem(), make_path_posix(text).rstrip("/") or "/"
    if _OBJECT_STORE.search(text):
        raise InputError(
            f"The address of {label_of(path)} may not hold credentials. Set them in the environment."
        )
    try:
        return url_to_fs(text, **storage_options(text.partition("://")[0]))
    except (ValueError, ImportError, zipfile.BadZipFile) as error:  # Such as an unknown protocol.
        raise InputError(f"Cannot open {label_of(path)}: {cause_of(error, path)}") from None


def open_bytes(path: PathLike) -> AbstractContextManager[IO[bytes]]:
    return File.at(path).open()


@dataclass(frozen=True)
class File:
    """It holds nothing open, so it can be sent to a worker."""

    location: str  # an absolute path or a URL
    label: str  # as the user wrote it, less any credentials
    part: str | None = None  # what followed "#"

    @classmethod
    def at(cls, path: PathLike, suffixes: tuple[str, ...] = ()) -> File:
        """A "#" in `path` starts a part only after one of `suffixes`, or parts: names may hold one too."""
        text = os.fspath(path)
        location, _, part = text.rpartition("#")
        is_known = location and suffixes and (name_of(location).endswith(suffixes) or _holds_parts(location))
        if not is_known or os.path.lexists(text):
            location, part = text, ""
        return cls(location if "://" in location else locate(location)[1], label_of(text), part or None)

    @property
    def whole(self) -> str:
        """The label without its part."""
        return self.label.removesuffix(f"#{self.part}") if self.part else self.label

    @property
    def is_local(self) -> bool:
        return "://" not in self.location

    @property
    def name(self) -> str:
        """Without its folder and the suffix of its compression."""
        return _PACKED.sub("", self._stored_name)

    @property
    def compression(self) -> str | None:
        from fsspec.utils import infer_compression

        return infer_compression(self._stored_name)

    @property
    def _stored_name(self) -> str:
        path = self.location if self.is_local else label_of(self.location).split("::")[0]
        return path.rstrip("/").rpartition("/")[2]

    def filesystem(self) -> tuple[Any, str]:
        return locate(self.location)

    @property
    def size(self) -> int:
        """Bytes as stored, of all its files if it is a folder."""
        filesystem, path = self.filesystem()
        return filesystem.du(path) if filesystem.isdir(path) else filesystem.size(path)

    def check_claim(self, rows: int, width: int) -> None:
        """Refuse a shape that the file is far too small to fill, before any memory is spent on it."""
        needed = max((rows - _FREE_ROWS) / _ROWS_A_BYTE, (rows * width - _FREE_VALUES) / _VALUES_A_BYTE)
        if needed > 0 and needed > (size := self.size):
            raise InputError(
                f"{self.label}: claims {rows:,} rows of {width:,} values, but has only {size:,} bytes. "
                "Is it truncated, or was it never filled?"
            )

    @contextmanager
    def open(self) -> Iterator[Any]:
        """The bytes, unpacked if the suffix says so."""
        with self.reading(), ExitStack() as stack:
            filesystem, path = self.filesystem()
            if self.is_local and (Path(path).is_fifo() or Path(path).is_char_device()):
                # Readers open a file more than once.
                raise InputError(f"{self.label} is a pipe or a device. Save its content to a file.")
            by_fsspec = None if self.compression in ("zip", "gzip") else self.compression
            stream = stack.enter_context(filesystem.open(path, "rb", _READ_AHEAD, compression=by_fsspec))
            if self.compression == "gzip":
                stream = stack.enter_context(igzip.open(stream))
            elif self.compression == "zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(self._only_member(archive)))
            yield stream

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        name = self.name.lower()
        if name.endswith((".xls", ".ods", ".numbers")):
            raise InputError(f"{self.label} is a workbook. Save its sheet as .xlsx or as CSV UTF-8.")
        with self.open() as stream:
            if name.endswith(".xlsx"):
                from cdk_dask.readers.workbooks import sheet_as_text

                yield sheet_as_text(stream, self.label)
            else:
                yield io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")

    def lines(self, limit: int = LONGEST_LINE) -> Iterator[Line]:
        """Every line with its number, and without its ending. None may be over `limit` characters."""
        with self.text() as text:
            for number, line in enumerate(self.read_lines(text, limit), 1):
                yield number, line.rstrip("\r\n")

    def read_lines(self, text: IO[str], limit: int, first: int = 1) -> Iterator[str]:
        """The rest of the open `text`, whose next line is number `first`, in lines of up to `limit`."""
        for number, line in enumerate(iter(lambda: text.readline(limit + 1), ""), first):
            if "\0" in line:  # UTF-16 without a byte-order mark decodes as UTF-8, full of zeros.
                raise self.error(number, "holds zero bytes, so is not UTF-8 text. Save it as UTF-8")
            if len(line) > limit:
                raise self.too_long(number, limit)
            yield line

    def too_long(self, line: int, limit: int = LONGEST_LINE) -> InputError:
        return self.error(line, f"a line of over {limit:,} characters is past the limit")

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.label}, line {line:,}: {cause}.")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Give any failure of a format's library or of a file system the file's name."""
        try:
            yield
        except CdkError:
            raise
        except MemoryError:
            raise CdkError(f"{self.label}: reading it needs more memory than there is.") from None
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 20, 0) : error.end + 10].decode("utf-8", "replace")
            raise InputError(f"{self.label} is not UTF-8 text, near {near!r}. Save it as UTF-8.") from None
        except _DAMAGE as e:
            raise InputError(f"{self.label}: is truncated or damaged ({e}). Was a copy cut short?") from None
        except Exception as error:
            cause = cause_of(error, self.location)
            raise InputError(f"Cannot read {self.label}: {cause}.") from (error if self.is_local else None)

    def _only_member(self, archive: zipfile.ZipFile) -> str:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            example = f"zip://{names[0] if names else 'FILE'}::{self.label}"
            raise InputError(f"{self.label} holds {len(names)} files. Name one, as in {example}")
        return names[0]


def _holds_parts(location: str) -> bool:
    """Whether it is a folder, or a pattern that ends in a wildcard."""
    if location.startswith(("http://", "https://")):
        return False
    filesystem, path = locate(location)
    with reaching(location):
        return location.endswith("*") or bool(filesystem.isdir(path))


def _is_from_network(error: Exception) -> bool:
    return type(error).__module__.partition(".")[0] in _NETWORK_LIBRARIES
