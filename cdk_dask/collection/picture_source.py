"""Rows from folders of pictures. A picture that the store has described is never described again.

Two tasks see every picture, as a few numbers each: one chooses what to describe, and one arranges the rows.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs, to_builtins

from cdk_dask import descriptors
from cdk_dask.archive.folder_tags import folder_tags
from cdk_dask.archive.identity import pair_off, text_digests
from cdk_dask.archive.photo_text import READER_VERSION
from cdk_dask.archive.photos import NoImages, list_source, root_of
from cdk_dask.archive.roots import Root, places, roots_of
from cdk_dask.archive.shards import shard_of
from cdk_dask.cluster import Cluster
from cdk_dask.collection import picture_batches, picture_rows, pictures
from cdk_dask.collection.build import Draft, Tagging
from cdk_dask.collection.catalogue import Catalogue
from cdk_dask.collection.collection import Collection, CollectionManifest
from cdk_dask.collection.inputs import Inputs, source_version
from cdk_dask.collection.join import Ids, cluster_for
from cdk_dask.collection.picture_batches import Batches
from cdk_dask.collection.picture_files import Files
from cdk_dask.collection.rows import Finder, gather_texts
from cdk_dask.collection.stored import Pixels, Stored
from cdk_dask.collection.view_copy import ViewCopy, planned_copies, read_digests, write_views
from cdk_dask.collection.views import spans
from cdk_dask.errors import InputError
from cdk_dask.readers.tables import TagTable
from cdk_dask.store import Array, Folder, Work, fingerprint, save
from cdk_dask.store.manifest import read_contents
from cdk_dask.store.pieces import Runs, write_piece
from cdk_dask.tags import TagLists

log = logging.getLogger("cdk_dask")


class PictureRows:
    """Takes what it can from `old`, all of which is kept to `append` to. `template` fixes the views."""

    def __init__(
        self,
        store: Folder,
        inputs: Inputs,
        old: Collection | None,
        template: Stored | None,
        pixels: Pixels,
        append: bool,
        retag: bool,
    ) -> None:
        self.store, self.inputs, self.pixels, self.old, self.template = store, inputs, pixels, old, template
        self.kept, self.tables, self.keeps_tags = old if append else None, dict(inputs.tables), not retag
        self.prefixes = (
            {} if old is None else old.manifest.prefixes | {r: r.prefix for r in old.picture_folders}
        )
        if old is None and len(inputs.roots) > 1:  # Ids outlast --overwrite too.
            self.prefixes = (read_contents(store, Collection.kind) or {}).get("prefixes", {})
        self.roots = roots_of(inputs.roots, self.prefixes)
        self.label, self.paths = inputs.label, [root_of(root) for root in self.roots]
        like = None if template in (None, old) else template and template.version
        method = [to_builtins(structs.replace(pixels, codebooks={})), like]
        # Not named after the files, so that what was described is kept even if they change before a resume.
        self.version = [method, template is None and self.roots]
        self.listings = {root: self._listing(root) for root in self.roots}
        files = [(root, root.prefix, each.photos, each.shards) for root, each in self.listings.items()]
        tables = {wanted: source_version(table) for wanted, table in self.tables.items()}
        options = append, retag, inputs.folder_tags, READER_VERSION
        self.made_from: str | None = fingerprint(str(store), method, files, tables, options)

    def listed(self, cluster: Cluster, work: Work) -> Ids:
        kept, work = self.kept, work.part(self.made_from)
        found = Files.list(cluster, work, self.listings, self.old, kept is not None, not self.tables)
        self.files, self.namesakes, example = found
        if kept and self.namesakes:
            self._check_same_folders(kept, example)
            log.info("%s files are in the collection already, by name", f"{self.namesakes:,}")
        listed = self.files.listed
        for wanted, table in self.tables.items():
            if kept and isinstance(table, TagTable) and table.ids is None and len(table.tags) == len(listed):
                ids = listed.texts("id", np.arange(len(listed))).tolist()
                self.tables[wanted], self.keeps_tags = replace(table, ids=ids), True
        ids = Ids.after(kept.rows if kept else None, listed)
        if len(self.roots) > 1:
            check = "check ids", ids.check_distinct, [len(kept or ())], work, f"the pictures of {self.label}"
            cluster_for(len(ids), cluster).run(*check)
        return ids

    def draft(self, cluster: Cluster, work: Work, ids: Ids) -> Draft | None:
        old, files, clerks = self.old, self.files, cluster_for(len(ids) + len(self.old or ()), cluster)
        skipped = files.read_on(cluster, work.part(self.made_from), not self.tables)
        plan = _Plan(files, old, len(self.kept or ()))
        batches, looked, reasons = self._describe(cluster, clerks, work, plan, skipped)
        last = work.last_part(self.made_from, batches.facts.places, looked.folder.inside)
        copies, runs = self._stored(cluster, last, batches)
        [facts] = clerks.run("arrange rows", plan.arrange, [copies], last, last, batches.facts, looked)
        skipped |= {name: reasons[content] for name, content in facts["skipped"]}
        pictures.report_skipped(skipped, len(files.listed) - len(skipped), self.label, bool(self.kept))
        if old and not self.kept and (old.manifest.made_from, len(old)) == (self.made_from, facts["images"]):
            return None
        if old and facts["same rows"]:
            arrays, regions = old.manifest.arrays, old.manifest.regions
        else:
            for name, folder in (("pictures", last.data), ("departed", last.data / picture_rows.DEPARTED)):
                if (rows := Array.open(last.scratch / "order" / name)).shape[0]:
                    picture_rows.copy_rows(cluster, last, f"store {name}", runs, rows, folder)
            arrays = [(last.data / name).inside for name in runs[0] if name != pictures.REGIONS]
            regions = (last.data / pictures.REGIONS).inside if pictures.REGIONS in runs[0] else None
        catalogue = Catalogue.planned(last.data / "catalogue", facts["images"])
        roots = list(dict.fromkeys([*(self.kept.picture_folders if self.kept else ()), *self.roots]))
        manifest = CollectionManifest(
            views=[copy.view for copy in copies] if self.template is None else self.template.views,
            arrays=arrays,
            regions=regions,
            pixels=self.pixels,
            catalogue=(last.data / "catalogue").inside,
            picture_folders=list(map(str, roots)),
            prefixes={str(root): prefix for root, prefix in self.prefixes.items()}
            | {str(root): root.prefix for root in roots},
            home=str(self.store),
            kernels=old.manifest.kernels if old else [],
        )
        looks = [files.catalogue, batches.facts, looked]
        named = roots if self.inputs.folder_tags else []
        block = partial(plan.block, last.scratch / "order", looks, catalogue, named)
        return Draft(last, manifest, facts["images"], block, dict(sorted(skipped.items())))

    def _listing(self, root: Root) -> Any:
        try:
            return list_source(root)
        except NoImages as error:
            if self.old is None or self.kept or (len(self.roots) > 1 and root not in self.prefixes):
                raise
            if len(self.roots) == 1:
                raise self._not_the_archive(self.old) from None
            raise InputError(
                f"{root} has no pictures now, so nothing is changed. Check that the disk is mounted, or "
                "leave it out of --images until it is; its answers and descriptions are kept"
            ) from error

    def _check_same_folders(self, kept: Collection, example: str) -> None:
        """Cameras reuse names, so a known name in another folder may be another picture."""
        earlier, root = kept.picture_folders, places(self.roots, example)[0][0]
        if root not in earlier and any(Folder.at(root_of(folder)).names() for folder in earlier):
            raise InputError(
                f"{self.namesakes:,} files in {root} have the names of images that {kept.store} took from "
                f"another folder, such as {example!r}. Move the new pictures into a subfolder"
            )

    def _not_the_archive(self, old: Collection, advice: str = "") -> InputError:
        return InputError(
            f"{self.label} has none of the {len(old):,} pictures of {old.store}, so nothing is changed. "
            f"Check that the disk is mounted{advice}"
        )

    def _describe(
        self, cluster: Cluster, clerks: Cluster, work: Work, plan: _Plan, skipped: dict[str, str]
    ) -> tuple[Batches, Runs, dict[str, str]]:
        """The pictures that the store lacks, the looks that it lacks, and why some cannot be described."""
        old, records, folder = self.old, picture_batches.recorded(work), work.scratch / "described"
        part, done = work.part(self.made_from, records), Batches.of(folder, records).facts
        if len(done):
            log.info("Resuming: %s pictures were described already", f"{len(done):,}")
        [chosen] = clerks.run("choose pictures", plan.choose, [done], part, part.scratch, self.pixels)
        if old and not self.kept and not chosen["knows any"]:
            names_count = old.manifest.catalogue is None or set(self.roots) & set(old.picture_folders)
            if not (names_count and self.namesakes):
                raise self._not_the_archive(old, "; to start again from these pictures, give --overwrite")
        wanted, unseen, sample = (
            Runs.of(part.scratch / n, [chosen[n]]) for n in ("wanted", "unseen", "sample")
        )
        if self.template is None:
            if len(skipped) == len(self.files.listed):
                pictures.report_skipped(skipped, 0, self.label)
            codebooks = picture_batches.learn_codebooks(cluster, work, self.roots, sample, self.pixels)
        else:
            codebooks = self.template.codebooks
        self.pixels = self.pixels.with_codebooks(codebooks, work.data)
        new = picture_batches.describe_on(cluster, work, part, self.roots, wanted, self.pixels)
        reasons = {content: reason for record in new for content, reason in record["skipped"].items()}
        looked = picture_batches.look_on(cluster, work.part(self.made_from), self.roots, unseen)
        return Batches.of(folder, records + new), looked, reasons

    def _stored(self, cluster: Cluster, work: Work, batches: Batches) -> tuple[list[ViewCopy], list[Any]]:
        """The views of the `batches`, scaled and in scratch, and every run of rows that there now is."""
        runs = picture_rows.stored_runs(self.old)
        if not batches.widths:
            return [], runs
        views: dict[str, Any] = batches.views(work.scratch / "batches")
        regions = {pictures.REGIONS: views.pop(pictures.REGIONS)} if pictures.REGIONS in views else {}
        models = {pictures.EMBEDDING: self.pixels.embed} if self.pixels.embed and not self.template else {}
        inputs = replace(self.inputs, features=views, embedded_by=models)
        copies = write_views(cluster, work, planned_copies(inputs, self.template, work.scratch))
        return copies, [*runs, {f"view-{n}": copy.array for n, copy in enumerate(copies)} | regions]


@dataclass(frozen=True)
class _Plan:
    """The tasks that turn the `files` into rows, after the `kept` first ones of `old`."""

    files: Files
    old: Collection | None
    kept: int

    def choose(self, folder: Folder, pixels: Pixels, done: Runs) -> dict[str, Any]:
        """Store the files to describe, those only to look at, and those to learn visual words from.

        Of several copies, one is chosen. The lengths of their pieces are returned.
        """
        contents, listed = self.files.contents(), self.files.listed
        readable, is_first = np.flatnonzero(contents), np.zeros(len(contents), bool)
        is_first[readable[np.unique(contents[readable], return_index=True)[1]]] = True
        is_held = is_first & np.isin(contents, self._held(contents))
        wanted = is_first & ~is_held & ~np.isin(contents, done.numbers("content"))
        unseen = is_held & ~np.isin(contents, self.files.catalogue.contents_with_looks())
        facts: dict[str, Any] = {"knows any": bool(is_held.any()), "sample": []}
        for name, chosen in (("wanted", wanted), ("unseen", unseen)):
            size, rows = picture_batches.batch_size(int(chosen.sum()), pixels), np.flatnonzero(chosen)
            facts[name] = []
            for many in spans(len(rows), 64 * size):
                table = listed.take(rows[many]).append_column("content", [contents[rows[many]]])
                for batch in spans(len(table), size):
                    write_piece(folder / name, (0, len(facts[name])), table[batch])
                    facts[name].append(batch.stop - batch.start)
        if len(readable) and self.old is None and any(map(descriptors.needs_codebook, pixels.views)):
            sample = np.random.default_rng(0).permutation(len(readable))[: 4 * descriptors.CODEBOOK_IMAGES]
            write_piece(folder / "sample", (0, 0), listed.take(readable[sample]))
            facts["sample"] = [len(sample)]
        return facts

    def arrange(self, work: Work, described: Runs, looked: Runs, copies: list[ViewCopy]) -> dict[str, Any]:
        """Store where each row to be is `listed`, its `entry`, its `look`, and its row of `pictures`."""
        old, contents, kept = self.old, self.files.contents(), np.arange(self.kept)
        held = np.concatenate([self._held(contents), new := described.numbers("content", np.uint64)])
        features = np.concatenate(
            [
                old.rows.fingerprints[:] - old.rows.id_digests() if old else held[:0],
                picture_rows.departed(old)[1],
                np.add.reduce(read_digests(work, copies)) if copies else held[:0],
            ]
        )
        # In order first, so that copies keep their own rows.
        rows = pair_off(held, contents)
        rows = np.where(contents == 0, -1, np.where(rows >= 0, rows, Finder(held).rows(contents)))
        broken, usable = np.flatnonzero((rows < 0) & (contents > 0)), np.flatnonzero(rows >= 0)
        rows = np.concatenate([kept, rows[usable]])
        order = self._order(features[rows])
        rows, seen = rows[order], [self.files.catalogue.contents_with_looks(), new]
        columns = {
            "pictures": rows,
            "features": features[rows],
            "listed": np.concatenate([kept, self.kept + usable])[order],
            "entry": np.concatenate([kept, self.files.listed.numbers("entry")[usable]])[order],
            "look": Finder(np.concatenate([*seen, looked.numbers("content", np.uint64)])).rows(held[rows]),
        }
        columns["look"][held[rows] == 0] = -1
        left, first = np.unique(held, return_index=True)
        columns["departed"] = gone = np.sort(first[(left > 0) & ~np.isin(left, held[rows])])
        for name, values in columns.items():
            save(work.scratch / "order" / name, values)
        is_same = old is not None and not copies and np.array_equal(rows, np.arange(len(old)))
        if len(gone) and not is_same:
            picture_rows.save_departed(work.data, held[gone], features[gone])
        skipped = zip(self.files.listed.texts("id", broken), map(str, contents[broken]), strict=True)
        return {"images": len(rows), "same rows": is_same, "skipped": list(skipped)}

    def block(
        self,
        order: Folder,
        looks: Sequence[Any],
        catalogue: Catalogue,
        named: Sequence[Root],
        tagging: Tagging,
        rows: slice,
    ) -> tuple[Sequence[str], np.ndarray, TagLists]:
        """It also writes the `catalogue`. With roots that are `named`, the folders below them are tags."""
        names = ("listed", "entry", "look", "features")
        listed, entry, look, features = (Array.open(order / name)[rows] for name in names)
        files, own = self.files, self.files.tags_at(entry)
        texts = (
            files.texts("stamps", entry),
            files.texts("digests", entry),
            gather_texts(looks, "looks", look),
        )
        catalogue.write(rows, *texts, own)
        ids = gather_texts([*([self.old.rows] if self.old and self.kept else []), files.listed], "id", listed)
        # A kept image that has moved is listed twice. Its tags are those of its own row, if they stay.
        numbers = np.arange(rows.start, rows.stop)
        tags = tagging.at(np.where(numbers < len(tagging.kept or ()), numbers, listed), own)
        if named:
            tags = tags.plus(folder_tags(next((n for _, n in places(named, each)), "") for each in ids))
        return ids.tolist(), text_digests(ids) + features, tags

    def _held(self, contents: np.ndarray) -> np.ndarray:
        """A number for the picture of each row of `old`, then of each departed row. It is 0 if unknown."""
        held = self.files.catalogue.contents()
        if self.old and self.old.manifest.catalogue is None:
            # Format 1 has no digests. But a file that is untouched since then is the one that it saw.
            namesakes = self.files.listed.numbers("namesake")
            held[namesakes[namesakes >= 0]] = contents[namesakes >= 0]
        return np.concatenate([held, picture_rows.departed(self.old)[0]])

    def _order(self, features: np.ndarray) -> np.ndarray:
        """Of the kept images and then the others. A kept one that has only moved gives way to itself."""
        order, old = np.arange(len(features)), self.old
        if old and len(twins := np.flatnonzero(np.isin(features[: self.kept], features[self.kept :]))):
            found = np.concatenate([text_digests(piece["id"].to_pylist()) for piece in self.files.names])
            twins = twins[~np.isin(old.rows.id_digests()[twins], found)]
            gone = twins[[not _is_elsewhere(old, self.files.roots, name) for name in old.rows.ids_at(twins)]]
            was = pair_off(features[gone], features[self.kept :])
            moved = self.kept + np.flatnonzero(was >= 0)
            order[gone[was[was >= 0]]] = moved
            return np.delete(order, moved)
        return order


def _is_elsewhere(old: Collection, listed: Sequence[Root], id: str) -> bool:
    """Whether the file of this `id`, or its shard, is in one of `old`'s folders that were not `listed`."""
    others = [root for root in old.picture_folders if root not in listed]
    located = (
        (Folder.at(root_of(root)) / (shard_of(name) or name)).located() for root, name in places(others, id)
    )
    return any(fs.exists(path) for fs, path in located)
