"""What a job does: `run`, then each further set of images, all on the job's cluster."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from cdk_dask.api.annotate import annotate
from cdk_dask.api.annotate_tasks import Annotator, check_keep_scores
from cdk_dask.api.ingest import ingest
from cdk_dask.archive.photos import list_source
from cdk_dask.cluster import connect
from cdk_dask.collection.inputs import Inputs
from cdk_dask.errors import CdkError
from cdk_dask.jobs.file import JobFile
from cdk_dask.model.decision import Decision
from cdk_dask.readers.concept_file import read_concepts
from cdk_dask.readers.sources import open_bytes
from cdk_dask.readers.tables import read_tags
from cdk_dask.run_folder.folder import REPORT
from cdk_dask.settings import Settings
from cdk_dask.store import Folder
from cdk_dask.workflow.run import Outcome, run
from cdk_dask.writers import Output

log = logging.getLogger("cdk_dask")


def check(job: JobFile) -> None:
    """Refuse now what would otherwise be refused after hours in a queue. Writes nothing."""
    with _section("recipe"):
        Settings.chosen(Settings.split(job.recipe)[0], compare=job.outputs.get("compare", False))
        tables = job.recipe.get("corrections", [])
        for table in tables if isinstance(tables, list) else [tables]:
            with open_bytes(table):
                pass
    with _section("concepts"):
        read_concepts(job.concepts)
    with _section("outputs"):
        check_keep_scores(job.outputs.get("keep_scores"), job.outputs.get("format"))
        folder = Folder.at(job.outputs["directory"])
        folder.names()
        Output(str(folder / REPORT)).check_file(overwrite=True)
        if "truth" in job.outputs:
            read_tags(job.outputs["truth"], truth=True)
    sets = {f"annotate.{name}": inputs for name, inputs in job.annotate.items()}
    for name, inputs in {"inputs": job.inputs, **sets}.items():
        with _section(name):
            for root in Inputs.open(**_without(inputs, "embed", "views", "regions")).roots:
                list_source(root)
    if "queue" in job.cluster:
        from cdk_dask.cluster.queue_script import Queue

        Queue(**job.cluster["queue"]).cluster_class()


def perform(job: JobFile, record: Path, overwrite: bool) -> None:
    """A queue's workers keep their logs in the folder `record`."""
    out, outputs = job.outputs["directory"], _without(job.outputs, "directory")
    with _cluster(job.cluster, record):
        outcome = run(
            concepts=job.concepts, out=out, overwrite=overwrite, **job.inputs, **job.recipe, **outputs
        )
        for line in repr(outcome).splitlines():
            log.info("%s", line)
        for name, inputs in job.annotate.items():
            file = _annotate_set(inputs, Folder.at(out) / "annotate" / name, outcome, outputs, overwrite)
            log.info("Annotations of %s: %s", name, file)


def _annotate_set(
    inputs: dict[str, Any], folder: Folder, outcome: Outcome, outputs: dict[str, Any], overwrite: bool
) -> Folder:
    model = outcome.model
    asked: dict[str, Any] = {name: outputs.get(name) for name in ("top", "keep_scores", "format")}
    file = folder / Path(outcome.annotations).name
    again: dict[str, Any] = {"update": not overwrite, "overwrite": overwrite}
    collection = ingest(str(folder / "collection"), **inputs, like=model, **again)
    annotator = Annotator(model, Decision(), asked["keep_scores"])
    if Output(str(file)).made_from != annotator.origin(collection=collection.version, top=asked["top"]):
        # The writer sets an edited file aside, so replacing it loses nothing.
        annotate(model, collection, out=str(file), **asked, collect=False, overwrite=True)
    return file


@contextmanager
def _cluster(options: dict[str, Any], record: Path) -> Iterator[None]:
    with ExitStack() as stack:
        if "queue" in options:
            from cdk_dask.cluster.queue import queue_cluster
            from cdk_dask.cluster.queue_script import Queue

            stack.enter_context(queue_cluster(Queue(**options["queue"]), record))
        stack.enter_context(connect(**_without(options, "queue")))
        yield


@contextmanager
def _section(name: str) -> Iterator[None]:
    try:
        yield
    except CdkError as error:
        raise type(error)(f"{name}: {error}") from None


def _without(section: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in section.items() if key not in keys}
