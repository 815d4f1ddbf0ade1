"""What a user gives `ingest` or `annotate`, opened and checked against itself before any work."""

from __future__ import annotations

import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from cdk_dask.archive.roots import Folders, Root, roots_of
from cdk_dask.collection import join
from cdk_dask.collection.views import View, check_same_views, same_weights
from cdk_dask.descriptors import embedding, provenance
from cdk_dask.errors import InputError
from cdk_dask.readers.alignment import Fit, align_tags, check_numbers
from cdk_dask.readers.features import FeatureSource, open_features, refuse_parts_as_views
from cdk_dask.readers.features.headings import in_order
from cdk_dask.readers.features.source import MAX_ROWS
from cdk_dask.readers.ids import read_ids
from cdk_dask.readers.imageclef import find_split
from cdk_dask.readers.pairing import check_paired
from cdk_dask.readers.parts import table_files
from cdk_dask.readers.sources import File, is_path
from cdk_dask.readers.tables import TagTable, read_table, read_text
from cdk_dask.readers.tag_rows import Wanted
from cdk_dask.store import fingerprint
from cdk_dask.tags import TagLists


@dataclass(frozen=True)
class Inputs:
    """Either `features` (with `ids`, unless they are numbered from 0) or folders of pictures."""

    features: dict[str, FeatureSource]
    ids: Any  # a list; or of very many rows, what was given, if anything
    tables: dict[Wanted, Any]  # each a `TagTable`, or the path of a large one
    roots: list[Root]
    files: list[Any]  # all that is read, apart from pictures
    embedded_by: dict[str, str] = field(default_factory=dict)  # the model behind each view that names one
    folder_tags: bool = False

    @classmethod
    def open(
        cls,
        features: Any = None,
        ids: Any = None,
        tags: Any = None,
        images: Folders | None = None,
        imageclef: str | os.PathLike[str] | None = None,
        split: str | None = None,
        embedded_by: str | Sequence[str] | Mapping[str, str] | None = None,
        captions: Any = None,
        folder_tags: bool = False,
    ) -> Inputs:
        """Large tables, and the ids of very many rows, are left to the workers."""
        if sum(given is not None for given in (features, images, imageclef)) != 1:
            raise InputError("give exactly one of --features, --images and --imageclef")
        if (imageclef is None) != (split is None):
            raise InputError("--imageclef and --split (train, devel or test) go together")
        if ids is not None and features is None:
            raise InputError("--ids goes with --features; pictures and ImageCLEF lists bring their own")
        if embedded_by and features is None:
            raise InputError("--embedded-by goes with --features; for pictures, give --embed")
        if folder_tags and images is None:
            raise InputError("--folder-tags goes with --images")
        if images is not None:
            return cls(
                {}, None, open_tables(tags, captions), roots_of(images), [tags, captions], {}, folder_tags
            )
        files, found = [ids, tags, captions], None
        if imageclef is not None:
            found = find_split(imageclef, str(split))
            features, ids = found.features, found.ids
            files, tags = files + found.files, found.tags if tags is None else tags
        most_ids = MAX_ROWS if found or not (ids is None or is_path(ids)) else join.BUCKET_ROWS
        sources = _named_sources(features, most_ids)
        files += [file.location for source in sources.values() for file in source.files]
        models = _models_by_view(embedded_by, sources)
        check_paired(sources.values(), ids)
        if all(source.files and source.rows > most_ids for source in sources.values()):
            check_counts([(source.label, source.rows) for source in sources.values()])
        else:
            sources = {name: source.with_ids() for name, source in sources.items()}
            ids = _agreed_ids(sources, ids)
        return cls(sources, ids, open_tables(tags, captions), [], files, models)

    @property
    def rows(self) -> int:
        return next(iter(self.features.values())).rows

    @property
    def label(self) -> str:
        return " and ".join(self.roots) or "the input"

    @property
    def has_ids(self) -> bool:
        return self.ids is not None or any(source.has_ids for source in self.features.values())

    @cached_property
    def table(self) -> TagTable | None:
        """The tags and captions, held whole."""
        return read_text(self.tables.get("tags"), self.tables.get("captions"))

    def feature_ids(self, first: int = 0) -> list[str]:
        """All the ids, held whole. Rows with none are numbered."""
        if isinstance(self.ids, list):
            return self.ids
        if self.has_ids:
            return (
                _agreed_ids({name: each.with_ids() for name, each in self.features.items()}, self.ids) or []
            )
        numbers = [str(row) for row in range(first + self.rows)]
        if self.table is not None:
            check_numbers(self.table, numbers)
        return numbers[first:]

    def new_view(self, name: str) -> View:
        """A view with no model may yet prove signed, once its rows are read."""
        source, model = self.features[name], self.embedded_by.get(name)
        weights = embedding.weights_digest(model) if model else None
        return View(name, source.width, bool(model), source.headings, bool(model), model, weights)

    def check_embeddings(self) -> None:
        """Refuse features that cannot be those of the model that is named for them."""
        for name, model in self.embedded_by.items():
            source, view = self.features[name], self.new_view(name)
            first = next(source.blocks(provenance.SAMPLE, 0, min(source.rows, provenance.SAMPLE)))
            provenance.check_embeddings(model, view.weights, first, view.label(source))

    def sources_for(self, views: Sequence[View], owner: str) -> list[FeatureSource]:
        """The sources in the order of `views`, which they must match."""
        sources = dict(self.features)
        if len(sources) == len(views) == 1:  # one file can only be the one view, whatever it is called
            sources = {views[0].name: next(iter(sources.values()))}
        for name, model in self.embedded_by.items():
            named = self.new_view(name)
            if any(
                v.weights
                and (v.name == name or len(views) == 1)
                and not same_weights(v.weights, named.weights)
                for v in views
            ):
                raise InputError(f"{owner} has embeddings by another model than {model}, or by other weights")
        sources |= {v.name: sources[v.name].widened(v.columns) for v in views if v.name in sources}
        check_same_views({name: source.width for name, source in sources.items()}, views, "the input", owner)
        return [in_order(sources[view.name], view.headings, owner) for view in views]


def open_tables(tags: Any, captions: Any) -> dict[Wanted, Any]:
    given: dict[Wanted, Any] = {"tags": tags, "captions": captions}
    return {n: t if join.is_large(t) else read_table(t, n) for n, t in given.items() if t is not None}


def tags_for(table: TagTable, ids: Sequence[str]) -> TagLists:
    tags, matched = align_tags(table, ids)
    if table.ids is not None:
        Fit(table.label, len(ids), len(table.ids), matched).report()
    return tags


def source_version(source: Any) -> Any:
    """Changes whenever these features, ids or tags may have. Features in memory always may have."""
    if isinstance(source, TagTable):
        return fingerprint(source.ids, source.tags.digest(), [each.ids for each in source.others])
    if source is None or isinstance(source, list):
        return fingerprint(source)
    if isinstance(source, FeatureSource) and source.files:
        return [source.label, source.location, [stamp for file in source.files for stamp in _stamps(file)]]
    if is_path(source):
        return [[file.location, file.part, _stamps(file)] for file in table_files(source)]
    return uuid.uuid4().hex


def _stamps(file: File) -> list[list[str]]:
    with file.reading():
        filesystem, path = file.filesystem()
        found = filesystem.find(path, detail=True)  # a Zarr array is many files
    keys = ("size", "mtime", "created", "ETag", "CRC")
    return [[str(details.get(key)) for key in keys] for _, details in sorted(found.items())]


def _named_sources(features: Any, most_ids: int) -> dict[str, FeatureSource]:
    if isinstance(features, Mapping):
        pairs = list(features.items())
    else:
        is_list = isinstance(features, list | tuple) and all(_is_view(item) for item in features)
        pairs = [_split_name(item) for item in (features if is_list else [features])]
    sources: dict[str, FeatureSource] = {}
    for number, (given, item) in enumerate(pairs):
        source = open_features(item, most_ids)
        unnamed = source.location is None and len(pairs) > 1
        name = str(given or (f"{source.name}-{number}" if unnamed else source.name))
        if name in sources:
            raise InputError(
                f"{sources[name].label} and {source.label} are both the view {name!r}; name them as NAME=FILE"
            )
        sources[name] = source
    if not sources:
        raise InputError("the list of features is empty")
    refuse_parts_as_views([s for (given, _), s in zip(pairs, sources.values(), strict=True) if not given])
    return sources


def _models_by_view(given: Any, sources: Mapping[str, FeatureSource]) -> dict[str, str]:
    items = [given] if isinstance(given, str | os.PathLike) else given or []
    models = {}
    for view, model in given.items() if isinstance(given, Mapping) else map(_split_name, items):
        if view not in sources and (view or len(sources) > 1):
            raise InputError(
                f"--embedded-by needs VIEW=MODEL_NAME, with one of the views {', '.join(sources)}"
            )
        models[view or next(iter(sources))] = model_address(model)
    return models


def model_address(name: str | os.PathLike[str]) -> str:
    """A hub's name as it is, and a folder's path in full."""
    return Path(name).resolve().as_posix() if Path(name).is_dir() else os.fspath(name)


def _is_view(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) or getattr(item, "ndim", 0) == 2


def _split_name(item: Any) -> tuple[str | None, Any]:
    if isinstance(item, str):
        name, equals, path = item.partition("=")
        if equals and "/" not in name and not Path(item).exists():
            return name, path
    return None, item


def _agreed_ids(sources: dict[str, FeatureSource], given: Any) -> list[str] | None:
    labels = {n: f"the view {n!r}" if s.location is None else s.label for n, s in sources.items()}
    lists = [(labels[name], source.ids) for name, source in sources.items() if source.ids is not None]
    if given is not None:
        lists.insert(0, (str(given) if isinstance(given, str | os.PathLike) else "the id list", given))
    lists = [(label, read_ids(ids)) for label, ids in lists]
    counts = [(labels[name], source.rows) for name, source in sources.items()]
    check_counts(counts + [(label, len(ids)) for label, ids in lists])
    check_same_ids(lists)
    return lists[0][1] if lists else None


def check_counts(counts: Sequence[tuple[str, int]]) -> None:
    """Each label's number of rows must be the first's."""
    for label, count in counts:
        if count != counts[0][1]:
            raise InputError(
                f"{counts[0][0]} has {counts[0][1]:,} rows but {label} has {count:,}; each needs one an image"
            )


def check_same_ids(lists: Sequence[tuple[str, list[str]]], first: int = 0) -> None:
    """Each label's ids, of the rows from `first` on, must be the first's."""
    for label, ids in lists[1:]:
        for row, (one, other) in enumerate(zip(lists[0][1], ids, strict=True), first + 1):
            if one != other:
                raise InputError(
                    f"row {row:,} is {one!r} in {lists[0][0]} but {other!r} in {label}; sort them alike"
                )
