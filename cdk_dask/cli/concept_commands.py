"""The commands that make and check a concept list."""

from __future__ import annotations

from typing import Any

import click

import cdk_dask
from cdk_dask.cli import options
from cdk_dask.cli.printing import say, show_frame, show_json


@click.command()
@click.argument("collection", required=False)
@options.inputs
@options.describing
@click.option("--out", required=True, metavar="FILE", help="The concept file to write.")
@click.option("--count", type=int, default=100, show_default=True, metavar="N", help="The most concepts.")
@options.overwrite
@options.cluster
def concepts(**arguments: Any) -> None:
    """Draft a concept list from a COLLECTION, or from inputs."""
    cdk_dask.concepts(**arguments)
    say(f"Wrote {arguments['out']}. Edit the list, then give it to --concepts.")


@click.command()
@click.argument("source", required=False, metavar="[COLLECTION | DIR]")
@click.option("--tags", metavar="FILE", help="A table of ids and their tags.")
@click.option("--captions", metavar="FILE", help="A table of ids and free text.")
@options.repeatable("--images", "DIR", "A folder of pictures, with their keywords and captions. Repeatable.")
@click.option("--folder-tags", is_flag=True, help="With a folder of pictures: take folder names as tags too.")
@options.concepts
@click.option("--top", type=int, default=8, show_default=True, metavar="K", help="Tags listed a concept.")
@options.as_json
def labels(source: str | None, tags: str | None, as_json: bool, **arguments: Any) -> None:
    """Show each concept's positives, matching tags and possible synonyms."""
    if source and tags:
        raise click.UsageError(f"give {source} or --tags, not both")
    table = cdk_dask.labels(source or tags, **arguments)
    if as_json:
        return show_json(table.to_dict("records"))
    show_frame(table)
    if empty := table.concept[table.positives == 0].tolist():
        say(f"No positives, so without an image-text model never assigned: {', '.join(empty)}")
    return None
