"""The samples of a tar file, by WebDataset's rule: a sample's key ends at the first dot of a file's name."""

import posixpath
import tarfile
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import IO

from cdk_dask.archive.left_out import FURTHER_PICTURES, LABEL_FIELDS, NO_PICTURE, LeftOut, note
from cdk_dask.archive.listing import NOTE_EXTENSIONS, PICTURE_EXTENSIONS, PhotoFile, as_photos, is_left_out
from cdk_dask.readers.columns import label_field

_ZEROS_READ = 2**16


def tar_photos(file: IO[bytes], shard: PhotoFile, left_out: LeftOut) -> list[PhotoFile]:
    """In the order of their ids. What is passed over is noted in `left_out`."""
    photos = [photo for sample in _samples(_members(file, shard)) for photo in _photos(sample, left_out)]
    return sorted(photos)


def _members(file: IO[bytes], shard: PhotoFile) -> Iterator[PhotoFile]:
    """Of every archive in the `file`, since tars may be joined end to end."""
    stored: dict[str, tarfile.TarInfo] = {}
    while True:
        with tarfile.open(fileobj=file, mode="r:", errors="replace") as archive:
            for member in archive:
                name = _normal(member.name)
                if member.islnk() or member.issym():  # tar stores a second name for a file as a link
                    above = posixpath.dirname(name) if member.issym() else ""
                    member = stored.get(_normal(f"{above}/{member.linkname}"), member)
                if not member.isdir() and not is_left_out(name):
                    stored[name] = member
                    yield PhotoFile(f"{shard.id}/{name}", member.size, shard.modified, (), member.offset_data)
            file.seek(archive.offset)
            # tarfile stops silently at a bad header.
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError(f"it is cut short or garbled at byte {archive.offset:,}")
        while (padding := file.read(_ZEROS_READ)) and not padding.strip(b"\0"):
            pass
        if not padding:
            return
        file.seek(file.tell() - len(padding.lstrip(b"\0")))


def _normal(name: str) -> str:
    return posixpath.normpath(f"/{name}").lstrip("/")


def _key(member: PhotoFile) -> str:
    folder, _, name = member.id.rpartition("/")
    return f"{folder}/{name.partition('.')[0]}"


def _samples(members: Iterator[PhotoFile]) -> list[list[PhotoFile]]:
    """A key that comes again with the same files is another sample, and gets `~2` in its ids.

    With other files it is the same sample, since a tar of a folder is in no order.
    """
    samples: list[dict[str, PhotoFile]] = []
    latest: dict[str, dict[str, PhotoFile]] = {}
    times: Counter[str] = Counter()
    for key, grouped in groupby(members, _key):
        run = list(grouped)
        is_new = key not in latest or any(member.id in latest[key] for member in run)
        for member in run:
            if is_new or member.id in latest[key]:
                latest[key], is_new = {}, False
                samples.append(latest[key])
                times[key] += 1
            again = f"{key}~{times[key]}{member.id[len(key) :]}" if times[key] > 1 else member.id
            latest[key][member.id] = member._replace(id=again)
    return [sorted(sample.values()) for sample in samples]


def _photos(sample: list[PhotoFile], left_out: LeftOut) -> list[PhotoFile]:
    key = _key(sample[0])
    photos = as_photos(file for file in sample if file.is_a(PICTURE_EXTENSIONS + NOTE_EXTENSIONS))
    if not photos:
        if not (key.rpartition("/")[2].startswith("__") or sample[0].id.endswith("/classnames.txt")):
            note(left_out, NO_PICTURE, sample[0].id)
        return []
    # `7.mask.png` is a part of `7.jpg`. With no such main picture, `7.left.png` and `cat.1.jpg` are images.
    stems = {photo.stem for photo in photos}
    taken = {file.id for photo in photos for file in (photo, *photo.companions)}
    shared = []
    for file in sample:
        if file.id not in taken and file.is_a(NOTE_EXTENSIONS):
            if label_field(file.id[len(key) + 1 :]):
                shared.append(file)
            else:
                note(left_out, LABEL_FIELDS, file.id)
    kept = []
    for photo in photos:
        if photo.stem.rpartition(".")[0] in stems:
            note(left_out, FURTHER_PICTURES, photo.id)
        else:
            kept.append(photo._replace(companions=(*photo.companions, *shared)))
    return kept
