"""The only files that are ever written among the photos: sidecars, and the ledger."""

import errno
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from cdk_dask.archive.ledger import KEYWORD_LEDGER, Ledger, decode_ledger
from cdk_dask.archive.xmp_fields import MAX_XMP_BYTES
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import reaching
from cdk_dask.store import disk

_ACCESS_LIST = "system.posix_acl_access"


class UnusableSidecar(InputError):
    """A sidecar must be left as it is. The message names it."""


class PhotoFolders:
    """`roots` gives each folder of photos by what the ids of its files start with."""

    def __init__(self, roots: Mapping[str, str]) -> None:
        self.roots = dict(sorted(roots.items(), reverse=True))  # so the longest start that fits comes first

    def start_of(self, id: str) -> str | None:
        return next((start for start in self.roots if id.startswith(start)), None)

    def path(self, id: str) -> Path:
        if (start := self.start_of(id)) is None:
            raise UnusableSidecar(f"the folder of {id} is not there")
        return Path(self.roots[start], id.removeprefix(start))

    def read(self, id: str) -> bytes | None:
        """None only if there is no such file."""
        try:
            with self.path(id).open("rb") as file:
                return file.read(MAX_XMP_BYTES + 1)
        except disk.ABSENT:
            return None
        except OSError as error:
            raise UnusableSidecar(f"{id} cannot be read: {error.strerror}") from None

    def is_linked(self, id: str) -> bool:
        return (path := self.path(id)).is_symlink() or path.stat().st_nlink > 1

    def check_writable(self, id: str, deleting: bool) -> None:
        path = self.path(id)
        if (exists := path.exists()) and not (_may_write(path) and path.stat().st_mode & 0o222):
            raise UnusableSidecar(f"{id} is write-protected")
        if (deleting or not exists) and not _may_write(path.parent):
            raise UnusableSidecar(f"the folder of {id} is write-protected")

    def put(self, id: str, content: bytes | None, sources: Sequence[str] = ()) -> None:
        """Write or delete a file. If it is new, it is no more readable than any of its `sources`."""
        path = self.path(id)
        try:
            if content is None:
                path.unlink(missing_ok=True)
            elif path.exists():
                _rewrite(path.resolve(), content)
            else:
                _create(path, content, [file for file in map(self.path, sources) if file.exists()])
        except OSError as error:
            raise UnusableSidecar(f"{id} cannot be written: {error.strerror}") from None

    def remove_drafts(self, ids: Iterable[str]) -> None:
        """Delete what a killed write-back left beside these files."""
        paths = [self.path(id) for id in (*ids, *self.ledger_ids) if self.start_of(id) is not None]
        for parent in {Path(os.path.realpath(path)).parent for path in paths}:
            with suppress(OSError):
                for draft in [file for file in parent.iterdir() if disk.is_partial(file.name)]:
                    draft.unlink()

    @property
    def ledger_ids(self) -> list[str]:
        return [start + KEYWORD_LEDGER for start in self.roots]

    def read_ledger(self) -> Ledger:
        """Those of all the folders as one, since a photo may move from one disk to another."""
        ledger: Ledger = {}
        for start in self.roots:
            with reaching(path := self.path(start + KEYWORD_LEDGER)):
                entries = decode_ledger(disk.read(str(path)), str(path))
            ledger |= {start + id: entry for id, entry in entries.items()}
        return ledger

    def write_ledger(self, before: Ledger, after: Ledger) -> dict[str, str]:
        """Save what differs, since another run may have saved meanwhile. Returns the files that failed."""
        ledger = {id: entry for id, entry in self.read_ledger().items() if id in after or id not in before}
        ledger |= {id: entry for id, entry in after.items() if entry != before.get(id)}
        parts, failed = defaultdict[str | None, Ledger](dict), {}
        for id, entry in ledger.items():
            parts[start := self.start_of(id)][id.removeprefix(start or "")] = entry
        for start in self.roots:
            is_needed = any(entry.ever or entry.refused for entry in parts[start].values())
            content = msgspec.json.encode(parts[start], order="sorted") if is_needed else None
            try:
                if content != disk.read(str(self.path(start + KEYWORD_LEDGER))):
                    self.put(start + KEYWORD_LEDGER, content, [start])
            except UnusableSidecar as error:
                failed[start + KEYWORD_LEDGER] = str(error)
        return failed


def _may_write(path: Path) -> bool:
    return os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def _create(file: Path, content: bytes, sources: Sequence[Path]) -> None:
    """The file takes its first source's owner, group and access list, as far as we may give them."""
    with disk.draft_of(file) as draft:
        draft.touch(0o600)
        draft.write_bytes(content)
        if sources:
            first, mode = sources[0].stat(), 0o666
            for owner in (-1, first.st_uid):
                with suppress(OSError, AttributeError):  # Windows has no owners, nor has a memory card.
                    os.chown(draft, owner, first.st_gid)
            for status in map(Path.stat, sources):
                both = status.st_mode & status.st_mode >> 3 & 0o007  # what its group and all others may do
                mode &= status.st_mode if status.st_gid == draft.stat().st_gid else both * 0o011
            with suppress(OSError, AttributeError):
                os.removexattr(draft, _ACCESS_LIST)  # the folder's default, which may grant more
            with suppress(OSError, AttributeError):
                os.setxattr(draft, _ACCESS_LIST, os.getxattr(sources[0], _ACCESS_LIST))
            with suppress(OSError):
                draft.chmod(mode | 0o600)
        disk.publish(draft, file, synced=True)


def _rewrite(file: Path, content: bytes) -> None:
    """Swap in a new file if that can have all that the old one has. Otherwise write into the old one."""
    status = file.stat()
    if status.st_nlink == 1 and hasattr(os, "listxattr") and _may_write(file.parent):
        with disk.draft_of(file) as draft:
            draft.touch(0o600)
            draft.write_bytes(content)
            with suppress(OSError):
                os.chown(draft, status.st_uid, status.st_gid)
                for name, value in _attributes(file).items():
                    os.setxattr(draft, name, value)
                draft.chmod(stat.S_IMODE(status.st_mode))
            if _kept(draft) == _kept(file):
                disk.publish(draft, file, synced=True)
                return
    # Spaces may follow XML and JSON. So the file is whole after each step, and a full disk shows first.
    with file.open("r+b", buffering=0) as opened:
        for place, piece in (
            (status.st_size, b" " * (len(content) - status.st_size)),
            (0, content.ljust(status.st_size)),
        ):
            opened.seek(place)
            if opened.write(piece) < len(piece):
                opened.truncate(status.st_size)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        opened.truncate(len(content))
        os.fsync(opened.fileno())


def _attributes(file: Path) -> dict[str, bytes]:
    with suppress(OSError):  # Not every file system has them.
        return {name: os.getxattr(file, name) for name in os.listxattr(file)}
    return {}


def _kept(file: Path) -> tuple:
    status = file.stat()
    return status.st_uid, status.st_gid, status.st_mode, _attributes(file)
