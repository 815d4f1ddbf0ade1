"""What a listing passes over, counted by kind, so that no sample and no label is dropped in silence."""

import logging
import posixpath
from collections.abc import Iterable

LeftOut = dict[str, tuple[int, str]]  # for each kind, how many and the first

VIDEOS = "videos"
NO_PICTURE = "samples with no picture"
FURTHER_PICTURES = "further pictures of a sample"
UNREAD_SHARDS = "shards beside loose pictures, which a pattern would name"
PACKED_SHARDS = "compressed shards"
EMPTY_TABLES = "Parquet files with no column of pictures"
STRAY_ROWS = "metadata rows that name no picture"
# These may hold labels, and matter only if the labels are not given in a table.
LABEL_FILES = "files"
LABEL_FIELDS = "fields of shards"
CLASS_NUMBERS = "class numbers"
METADATA = "metadata tables"

VIDEO_EXTENSIONS = (
    *(".mp4", ".mov", ".m4v", ".avi", ".mkv", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".webm", ".3gp"),
    *(".flv", ".vob", ".mod", ".dv", ".mp", ".insv"),
)
_LABEL_EXTENSIONS = (
    *(".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".txt", ".text", ".caption", ".tags", ".cls"),
    *(".xml", ".xlsx", ".yaml", ".yml"),
)
# What cameras, systems and programs keep for themselves.
_UNREMARKABLE = (".xmp", ".aae", ".thm", ".lrv", ".db", ".ini", ".pp3", ".dop", ".md", ".idx", "_original")
_ADVICE = {
    LABEL_FILES: "Give a table of ids and labels as --tags or --captions",
    LABEL_FIELDS: "Only those named like tags, label, caption or txt are read",
    CLASS_NUMBERS: "Put their names in classnames.txt, one a line from class 0",
    METADATA: "",
}
_KINDS_SHOWN = 8
log = logging.getLogger("cdk_dask")


def note(left_out: LeftOut, kind: str, example: str, count: int = 1) -> None:
    before, first = left_out.get(kind, (0, example))
    left_out[kind] = before + count, first


def note_file(left_out: LeftOut, id: str) -> None:
    """A file that is no photo and belongs to none."""
    name = posixpath.basename(id).lower()
    if name.endswith(VIDEO_EXTENSIONS):
        note(left_out, VIDEOS, id)
    elif name.endswith(_LABEL_EXTENSIONS):
        # A video's own notes go with the video.
        if {f".{part}" for part in name.split(".")[1:]}.isdisjoint(VIDEO_EXTENSIONS):
            note(left_out, LABEL_FILES, id)
    elif not name.endswith(_UNREMARKABLE):
        extension = posixpath.splitext(name)[1]
        note(
            left_out,
            f"{extension} files" if extension[1:].isalnum() and not extension[6:] else "other files",
            id,
        )


def added(parts: Iterable[LeftOut]) -> LeftOut:
    total: LeftOut = {}
    for part in parts:
        for kind, (count, example) in part.items():
            note(total, kind, example, count)
    return total


def summary(left_out: LeftOut) -> str:
    """The commonest kinds, videos first, apart from labels."""
    kinds = sorted(
        left_out.keys() - _ADVICE.keys(), key=lambda kind: (kind != VIDEOS, -left_out[kind][0], kind)
    )
    said = [f"{kind}: {left_out[kind][0]:,} (such as {left_out[kind][1]})" for kind in kinds[:_KINDS_SHOWN]]
    if rest := sum(left_out[kind][0] for kind in kinds[_KINDS_SHOWN:]):
        said.append(f"of other kinds: {rest:,}")
    return "; ".join(said)


def report(left_out: LeftOut, source: str, has_table: bool = False) -> None:
    """Say what was `left_out` of the `source`. If it `has_table` of labels, others need no mention."""
    if said := summary(left_out):
        log.warning("Left out of %s: %s", source, said)
    for kind, advice in () if has_table else _ADVICE.items():
        if kind in left_out:
            count, example = left_out[kind]
            said = f"Not read for labels in {source}: {kind}: {count:,} (such as {example}). {advice}"
            log.warning("%s", said.strip())
