"""`annotate`: scores and concepts for new images, or for the ones that a model was trained on."""

from __future__ import annotations

import logging
import os
import tempfile
import uuid
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from cdk_dask.annotations import Annotations
from cdk_dask.api.annotate_tasks import Annotator, annotate_on, check_keep_scores
from cdk_dask.api.given_pictures import GivenPictures
from cdk_dask.api.ingest import ingest_inputs
from cdk_dask.api.query import open_query, read_inputs, view_order
from cdk_dask.archive.decoding import EXTENSIONS
from cdk_dask.archive.roots import each_photo
from cdk_dask.cluster import Cluster, check_keywords, connect, is_attached
from cdk_dask.cluster.tasks import thread_pools
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.inputs import Inputs
from cdk_dask.collection.view_rows import Images
from cdk_dask.errors import InputError
from cdk_dask.model.decision import Decision
from cdk_dask.model.model import Model, open_model
from cdk_dask.readers.sources import PathLike
from cdk_dask.store import Folder, fingerprint, remove_store
from cdk_dask.writers import Output, check_apart, check_output, format_of, open_writer
from cdk_dask.writers.parts import Parts, as_part, part_names

log = logging.getLogger("cdk_dask")
# Up to these, the work takes less time than starting a cluster.
_FEW_ROWS, _FEW_PICTURES = 2048, 64
Query = Collection | Inputs | GivenPictures


def annotate(
    model: Model | PathLike,
    collection: Any = None,
    *,
    features: Any = None,
    ids: Any = None,
    tags: Any = None,
    captions: Any = None,
    images: Any = None,
    folder_tags: bool = False,
    imageclef: PathLike | None = None,
    split: str | None = None,
    embedded_by: str | Sequence[str] | Mapping[str, str] | None = None,
    out: PathLike | None = None,
    format: str | None = None,
    top: int | None = None,
    threshold: float | None = None,
    keep_scores: int | None = None,
    untagged: str = "visual",
    held_out: bool = True,
    overwrite: bool = False,
    collect: bool = True,
    scratch: PathLike | None = None,
    **cluster: Any,
) -> Annotations:
    """Score a `collection`, or inputs, with a `model`, and assign concepts.

    `features`, `ids`, `tags`, `captions`, `images`, `imageclef`, `split`, `embedded_by`,
    `folder_tags`: as for `ingest`.
        `images` may also be a picture, a list of them or a mapping from their ids: each a path, bytes, an
        open file, a PIL image or an array. These are described in this process.
    `out`: a file to stream the result to. Its suffix gives the `format`, unless that is named.
        A folder of parquet-parts that exists gains the new images.
    `top`: assign each image this many concepts, its best.
    `threshold`: one cut-off in place of the model's. With `top` too, a concept must pass both.
    `keep_scores`: keep only each image's so many best scores, and those of its assigned concepts. The
        result's arrays are then sparse.
    `untagged`: how runs 3 to 6 score an image with no known keyword: "visual" or "neighbours".
    `held_out`: score a training image (the same id and features) by the fold that never saw it.
    `overwrite`: replace `out`.
    `collect`: return the images' annotations. Without it the result is empty, and memory stays bounded.
    `scratch`: a folder in which the workers may make one of their own. By default, that is beside `out`.
    `cluster`: the arguments of `connect`.
    """
    model = open_model(model)
    decision = Decision(top, threshold, untagged, held_out)
    if untagged == "neighbours" and (model.manifest.settings.run or 0) < 3:
        raise InputError(f"--untagged neighbours has no effect on {model.store}, only on runs 3 to 6")
    check_keywords(cluster)
    given = None if images is None else GivenPictures.open(images, ids, tags, captions)
    if given and (
        folder_tags or any(x is not None for x in (collection, features, imageclef, split, embedded_by))
    ):
        raise InputError("single pictures go only with ids, tags and captions, and with no other input")
    query = given or open_query(
        collection, features, ids, tags, images, imageclef, split, embedded_by, captions, folder_tags
    )
    if out is not None:
        check_apart(out, [model, *([query] if isinstance(query, Collection) else query.files)])
        if isinstance(query, Inputs) and os.fspath(out).lower().endswith(EXTENSIONS):
            check_apart(out, query.roots)
        format = "parquet-parts" if not format and part_names(Output(out)) else format_of(out, format)
        check_output(out, format, overwrite or format == "parquet-parts")  # which gains more
    check_keep_scores(keep_scores, format)
    place = work_place(model, out, scratch)
    annotator = Annotator(model, decision, keep_scores)
    origin = annotator.origin(collection=getattr(query, "version", None), top=top)
    parts = Parts(out, annotator.empty(), overwrite, origin) if out and format == "parquet-parts" else None
    folders = query.picture_folders if isinstance(query, Collection) else getattr(query, "roots", [])
    kept, total, visual_only = [], 0, 0
    with ExitStack() as stack:
        blocks = annotation_blocks(
            model, query, decision, place, cluster, keep_scores, parts, collect or not parts
        )
        writer = None
        for block in stack.enter_context(closing(blocks)):
            if out is not None and not parts:
                writer = writer or stack.enter_context(
                    open_writer(out, format, model.concepts, overwrite, origin, folders)
                )
                writer.write(block)
            kept += [block] * collect
            total, visual_only = total + len(block), visual_only + block.visual_only
    total = parts.images if parts else total
    report_visual_only(model, decision, total, visual_only)
    result = Annotations.stack(kept or [annotator.empty()])
    return replace(result, visual_only=visual_only, written=0 if out is None else total)


def work_place(model: Model, out: PathLike | None, scratch: PathLike | None) -> str | None:
    """Where annotating with this `model` into `out` can be resumed. It is never `scratch` itself."""
    place = None if out is None else f"{Folder.at(out)}.work"
    return place if scratch is None else f"{Folder.at(scratch)}/{fingerprint(str(model.store), place)}.work"


def annotation_blocks(
    model: Model,
    query: Query,
    decision: Decision,
    place: Any,
    cluster: dict,
    keep_scores: int | None = None,
    parts: Parts | None = None,
    collect: bool = True,
) -> Generator[Annotations]:
    """The images' annotations, in order. `place` is a new folder for resumable work, or None.

    They are also added to any `parts`. The workers then need not send them, unless they are to `collect`.
    """
    annotator = Annotator(model, decision, keep_scores)
    if few := _few_images(model, query, cluster):
        yield from _in_process(annotator, *few, parts)
        return
    assert not isinstance(query, GivenPictures)
    with _on_cluster(model, query, place, cluster) as (workers, source, store):
        yield from annotate_on(workers, annotator, source, view_order(model, source), store, parts, collect)


def _few_images(model: Model, query: Query, cluster: dict) -> tuple[list[str], Images] | None:
    """The ids and images, if this process is to score them itself."""
    here = not any(value is not None for value in cluster.values())
    if isinstance(query, GivenPictures):
        return query.read(model)
    if isinstance(query, Collection):
        views = view_order(model, query)
        if here and len(query) <= _FEW_ROWS:
            return list(query.rows), query.block(slice(0, len(query)), views)
        return None
    photos = list(islice(each_photo(query.roots), _FEW_PICTURES + 1))
    are_few = len(photos) <= _FEW_PICTURES if photos else query.rows <= _FEW_ROWS
    return read_inputs(model, query, list(each_photo(query.roots, report=True))) if here and are_few else None


def _in_process(
    annotator: Annotator, ids: list[str], images: Images, parts: Parts | None
) -> list[Annotations]:
    with thread_pools().limit(limits=1):  # as on a worker, so that sums round alike
        blocks = list(annotator.blocks(ids, images))
    if parts:
        parts.expect([(ids, images.fingerprints)])
        with tempfile.TemporaryDirectory(prefix="cdk-dask-") as name:
            Folder(name).write("part", as_part(blocks, annotator.model.concepts, parts.in_shards))
            parts.add([Folder(name) / "part"])
    return blocks


@contextmanager
def _on_cluster(
    model: Model, query: Collection | Inputs, place: Any, cluster: dict
) -> Iterator[tuple[Cluster, Collection, Folder]]:
    """The workers, the images as a collection, and a place for a scratch store."""
    resumable = place is not None
    if place is None:
        attached = is_attached(cluster.get("scheduler"), cluster.get("scheduler_file"))
        beside = str(model.store) if attached else f"{tempfile.gettempdir()}/cdk-dask"
        place = f"{beside}-{uuid.uuid4().hex[:8]}.work"
    mark = fingerprint(str(model.store))  # a name that no store of the user's own would have
    stores = [Folder.at(f"{Folder.at(place)}/{name}-{mark}") for name in ("collection", "scores")]
    folders = [Path(place), *takewhile(lambda parent: not parent.exists(), Path(place).parents)]
    try:
        with connect(**cluster) as workers:
            if isinstance(query, Inputs):
                query = ingest_inputs(stores[0], query, like=model, overwrite=True, reuse=True)
            yield workers, query, stores[1]
        resumable = False
    except InputError:
        resumable = False
        raise
    finally:
        if not resumable:
            for store in stores:
                remove_store(store)
            with suppress(OSError):
                for folder in folders:
                    folder.rmdir()


def report_visual_only(model: Model, decision: Decision, total: int, visual_only: int) -> None:
    if visual_only and model.summary()["context"] != "none":
        borrowed = decision.untagged == "neighbours"
        fate = "borrowed their context from neighbours" if borrowed else "were judged by their pixels alone"
        log.info("%s of %s images have no known keyword and %s", f"{visual_only:,}", f"{total:,}", fate)
