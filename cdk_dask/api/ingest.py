"""`ingest`: users' features or pictures, ids and tags into a collection."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from cdk_dask.archive.folder_tags import hint
from cdk_dask.archive.roots import Folders, places
from cdk_dask.cluster import check_keywords
from cdk_dask.collection import pictures
from cdk_dask.collection.build import Source, build
from cdk_dask.collection.collection import Collection
from cdk_dask.collection.feature_source import FeatureRows
from cdk_dask.collection.inputs import Inputs, model_address, open_tables
from cdk_dask.collection.picture_batches import recorded
from cdk_dask.collection.picture_source import PictureRows
from cdk_dask.collection.stored import Stored, is_finished
from cdk_dask.descriptors.choice import choose_views
from cdk_dask.errors import InputError
from cdk_dask.readers.sources import PathLike, is_path
from cdk_dask.store import Folder, writing

log = logging.getLogger("cdk_dask")


def ingest(
    collection: PathLike,
    features: Any = None,
    *,
    ids: Any = None,
    tags: Any = None,
    captions: Any = None,
    images: Folders | None = None,
    folder_tags: bool = False,
    embed: str | None = None,
    views: str | Sequence[str] | None = None,
    regions: int | None = None,
    imageclef: PathLike | None = None,
    split: str | None = None,
    embedded_by: str | Sequence[str] | Mapping[str, str] | None = None,
    like: PathLike | None = None,
    append: bool = False,
    replace_tags: bool = False,
    overwrite: bool = False,
    reuse: bool = False,
    update: bool = False,
    **cluster: Any,
) -> Collection:
    """Store images and their tags at the path or URL `collection`.

    `features`: a file or an array with a row an image; or a list of them, or a mapping from views' names.
    `ids`: the rows' ids, as a file or a list. Without them, rows are numbered from 0.
    `tags`: a table of ids and tags, as a file, a DataFrame or a mapping.
    `embedded_by`: the pretrained model whose image embeddings the features are; with several views, by view.
    `captions`: a table of ids and free text, beside or in place of `tags`.
    `images`: a folder of pictures, or a list of them, in place of features.
    `folder_tags`: take the names of the folders below those as tags too.
    `embed`: the pretrained model that describes them, or `none`. By default SigLIP 2.
    `views`: the hand-made views that describe them. Given without `embed`, they are the only ones.
    `regions`: how many parts of each picture SigLIP describes too, 30 by default; 0 for none.
    `imageclef`, `split`: the ImageCLEF collection's folder and one of its parts, in place of features.
    `like`: a model or collection whose views and codebooks to use.
    `append`: add new images to a finished collection.
    `replace_tags`: give all its images these `tags`.
    `overwrite`: replace the collection.
    `reuse`: keep a collection that was made from the same inputs.
    `update`: make an existing collection follow the inputs. Only new and edited pictures are described.
    `cluster`: the arguments of `connect`.
    """
    store = Folder.at(collection)
    check_keywords(cluster)
    if (embed or views or regions is not None) and (images is None or like is not None or append):
        raise InputError(
            "--embed, --views and --regions go with --images, for a new collection that is not --like another"
        )
    if append and (overwrite or like is not None):
        raise InputError("--append keeps the collection and its views; leave out --overwrite and --like")
    if update and (append or overwrite):
        raise InputError("--update follows the inputs by itself; leave out --append and --overwrite")
    has_text = tags is not None or captions is not None
    if replace_tags and not has_text:
        raise InputError("--replace-tags needs --tags or --captions")
    if replace_tags and not append and any(given is not None for given in (features, images, imageclef)):
        raise InputError("--replace-tags takes --tags alone, or goes with --append")
    if all(given is None for given in (features, images, imageclef)) and has_text:
        if not (replace_tags or overwrite):
            raise InputError(f"to give {store} these tags in place of its own, add --replace-tags")
        if ids is not None:
            raise InputError("--ids goes with --features; give the table of tags a column of ids")
        inputs = Inputs({}, None, open_tables(tags, captions), [], [tags, captions])
        return ingest_inputs(store, inputs, append=True, replace_tags=True, **cluster)
    inputs = Inputs.open(features, ids, tags, images, imageclef, split, embedded_by, captions, folder_tags)
    template = None if like is None else Stored(like)
    return ingest_inputs(
        store,
        inputs,
        views,
        embed,
        template,
        append,
        replace_tags,
        overwrite,
        reuse,
        update,
        regions,
        **cluster,
    )


def ingest_inputs(
    store: Folder,
    inputs: Inputs,
    views: str | Sequence[str] | None = None,
    embed: str | None = None,
    like: Stored | None = None,
    append: bool = False,
    replace_tags: bool = False,
    overwrite: bool = False,
    reuse: bool = False,
    update: bool = False,
    regions: int | None = None,
    **cluster: Any,
) -> Collection:
    if append:
        Collection(store.root)  # before a mistyped path becomes a new store
    with writing(store, Collection.kind) as writer:
        follows = append or (update and inputs.roots and writer.contents is not None)
        old = Collection(store.root) if follows else None
        template = like if old is None else old
        source: Source
        if inputs.roots:
            pixels = (
                pictures.new_pixels(views, embed, regions)
                if template is None
                else pictures.pixels_of(template, old is None)
            )
            if old is not None:
                _check_same_views(old, like, views, embed, regions)
            source = PictureRows(store, inputs, old, template, pixels, append, replace_tags)
        else:
            source = FeatureRows(inputs, old, template, replace_tags)
        # Features are quick to read again. Pictures that were described are replaced only when asked.
        overwrite = overwrite or (update and not (writer.contents or {}).get("pixels"))
        # Files that were skipped are tried again: a permission may have been mended, or a reader installed.
        if old and not append and old.manifest.made_from == source.made_from and not old.manifest.skipped:
            log.info("None of the %s pictures has changed", f"{len(old):,}")
        elif follows or not is_finished(writer, source.made_from, overwrite, reuse or update):
            try:
                build(writer, source, cluster)
            except InputError:
                # A mended file starts afresh. But a download that failed may resume, and so may pictures.
                resumable = inputs.roots and writer.work and recorded(writer.work)
                if not (resumable or any("://" in str(file) for file in filter(is_path, inputs.files))):
                    writer.discard()
                raise
        if writer.work:  # it turned out that nothing had changed
            writer.discard()
    found = Collection(store.root)
    if inputs.roots and not (found.manifest.tagged or inputs.folder_tags or like):
        hint(places(found.picture_folders, image)[0][1] for image in found.rows.ids_at(found.rows.blocks[0]))
    return found


def _check_same_views(
    old: Collection, like: Stored | None, views: Any, embed: str | None, regions: int | None
) -> None:
    """An update keeps the way in which pictures are described, so it refuses a request for another."""
    if regions not in (None, held_regions := pictures.pixels_of(old).regions):
        raise InputError(
            f"{old.store} has {held_regions} regions of each picture. Leave out --regions, or give "
            "--overwrite to describe every picture again"
        )
    if like is not None:
        like.check_same_pixels(old)
    elif views or embed:
        (names, model), held = choose_views(views, embed), pictures.pixels_of(old)
        if (views and names != held.views) or (embed and (model and model_address(model)) != held.embed):
            raise InputError(
                f"{old.store} describes pictures with other --views or another --embed. "
                "Leave these out, or give --overwrite to describe every picture again"
            )
