"""A feature file by path or URL: its name, its format, its bytes and its failures."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from cdk_dask.errors import CdkError, InputError
from cdk_dask.readers.sources import cause_of, label_of, locate

# Suffix -> the module that reads it.
FORMATS = {
    suffix: module
    for module, suffixes in {
        "npy": ".npy",
        "npz": ".npz",
        "matlab": ".mat",
        "hdf5": ".h5 .hdf5 .hdf",
        "zarr_path": ".zarr",
        "parquet": ".parquet .pq",
        "delimited": ".csv .tsv .txt .dat",
        "vecs": ".fvec .fvecs .hvecs .ivecs",
        "libsvm": ".libsvm .svm .svmlight",
        "arff": ".arff",
        "feat": ".feat",
    }.items()
    for suffix in suffixes.split()
}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
MAX_LINE_BYTES = 32 << 20

Line = tuple[int, str]  # its number and its text


@dataclass(frozen=True)
class File:
    location: str  # an absolute path or a URL
    label: str  # as the user wrote it, less any credentials
    part: str | None = None  # what followed "#"

    @classmethod
    def find(cls, path: str) -> "File":
        if "://" in path:
            location, part = _split_part(path)
            return cls(location, label_of(path), part)
        location, part = (path, None) if Path(path).exists() else _split_part(path)
        local = Path(location).expanduser().absolute()
        if not local.exists():
            raise InputError(f"{location}: no such file.")
        return cls(str(local), path, part)

    @property
    def is_local(self) -> bool:
        return "://" not in self.location

    @property
    def _name(self) -> PurePosixPath:
        return PurePosixPath(Path(label_of(self.location)).name)

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(self._name.suffix.lower())

    @property
    def stem(self) -> str:
        name = self._name
        while name.suffix.lower() in FORMATS | COMPRESSIONS:
            name = name.with_suffix("")
        return str(name)

    @property
    def suffix(self) -> str:
        """The first of the format suffixes, so that `a.libsvm.txt.gz` gives `.libsvm`."""
        return "".join(re.findall(r"\.[^.]+", str(self._name).removeprefix(self.stem).lower())[:1])

    @property
    def format(self) -> str | None:
        if self.suffix not in FORMATS and (".zarr/" in self.location or Path(self.location).is_dir()):
            return "zarr_path"
        return FORMATS.get(self.suffix)

    def filesystem(self) -> tuple[Any, str]:
        import fsspec

        if self.is_local:  # a URL parser would take "::" in a file's name for a chain of protocols
            return fsspec.filesystem("file"), self.location
        return locate(self.location)

    @property
    def size(self) -> int:
        """Bytes as stored."""
        filesystem, path = self.filesystem()
        return filesystem.size(path)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """The bytes, decompressed."""
        filesystem, path = self.filesystem()
        if self.compression == "gzip":
            from isal import igzip

            with filesystem.open(path, "rb") as stored, igzip.open(stored) as stream:
                yield stream
        else:
            with filesystem.open(path, "rb", compression=self.compression) as stream:
                yield stream

    def lines(self, keep: str | None = None) -> Iterator[Line]:
        """The lines with their numbers, less the blank ones other than `keep`."""
        with self.open() as stream:
            text = io.TextIOWrapper(stream, encoding="utf-8-sig")
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), ""), 1):
                if len(line) == MAX_LINE_BYTES:
                    raise self.too_long(number)
                if "\0" in line:
                    raise self.error(number, "holds zero bytes, so is not UTF-8 text. Save it as UTF-8")
                line = line.rstrip("\n")
                if line.strip() or line == keep:
                    yield number, line

    def too_long(self, line: int) -> InputError:
        return self.error(line, f"is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.label}, line {line:,}: {cause}.")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Give any failure of a format's library or of a file system the file's name."""
        try:
            yield
        except (CdkError, MemoryError):
            raise
        except FileNotFoundError:
            raise InputError(f"{self.label}: no such file.") from None
        except UnicodeDecodeError:
            raise InputError(f"{self.label}: is not UTF-8 text. Save it as UTF-8.") from None
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise InputError(f"{self.label}: is truncated or damaged ({error}).") from None
        except Exception as error:
            cause = cause_of(error, self.location) or type(error).__name__
            raise InputError(f"{self.label}: cannot be read as {self.suffix or 'Zarr'} ({cause}).") from (
                error if self.is_local else None
            )


def _split_part(path: str) -> tuple[str, str | None]:
    """A "#" starts a part only after a known suffix or a folder, since names may hold one too."""
    location, _, part = path.rpartition("#")
    suffix = PurePosixPath(label_of(location)).suffix.lower()
    if suffix in FORMATS | COMPRESSIONS or (location and Path(location).is_dir()):
        return location, part or None
    return path, None
