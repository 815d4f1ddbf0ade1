"""The commands that describe inputs, stores and results, and need no cluster."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import cdk_dask
from cdk_dask.cli import options
from cdk_dask.cli.printing import say, show_frame, show_json
from cdk_dask.errors import InputError


@click.command()
@click.argument("annotations", metavar="FILE")
@click.option("--truth", required=True, metavar="FILE", help="A table of ids and their true concepts.")
@click.option("--concepts", metavar="FILE", help="The concepts to measure, and a run file's columns.")
@click.option("--seen", metavar="FILE", help="The development concepts: also measure the others alone.")
@click.option("--partial", is_flag=True, help="Measure the images that both files have.")
@click.option("--by-concept", is_flag=True, help="Also list each concept's measures.")
@options.as_json
def evaluate(as_json: bool, by_concept: bool, **arguments: Any) -> None:
    """Measure a FILE of annotations against the truth."""
    measures = cdk_dask.evaluate(**arguments)
    if as_json:
        details = {}
        if by_concept:
            table = measures.by_concept.astype(object)
            details["by_concept"] = table.where(table.notna(), None).to_dict("index")
        return show_json(measures.to_dict() | details)
    if by_concept:
        show_frame(measures.by_concept.reset_index())
    return say(measures)


@click.command()
@click.argument("path")
@click.option("--verify", is_flag=True, help="Read every chunk against its checksum.")
@options.as_json
def inspect(path: str, verify: bool, as_json: bool) -> None:
    """Describe the collection or model at PATH."""
    stored = cdk_dask.inspect(path)
    verified = {"verified chunks": stored.verify()} if verify else {}
    if as_json:
        return show_json(stored.summary() | verified)
    say(stored)
    if verify:
        say(f"All {verified['verified chunks']:,} chunks match their checksums.")
    return None


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="[NAME=]SOURCE...")
@click.option("--out", default="report.html", show_default=True, metavar="FILE", help="The page to write.")
@click.option("--truth", metavar="FILE", help="True concepts to measure against.")
@click.option("--model", metavar="MODEL", help="The model that made the first SOURCE.")
@click.option("--collection", metavar="COLLECTION", help="What it annotated. With --model, tags are doubted.")
@options.shown_images
@options.overwrite
def report(sources: tuple[str, ...], out: str, **chosen: Any) -> None:
    """Show annotations on one self-contained HTML page.

    A SOURCE is a file of annotations, or a folder that `run` wrote, which brings its own model, collection
    and truth. The first is featured, and all are compared side by side.
    """
    named: dict[str, str] = {}
    for name, path in map(_name_and_path, sources):
        if name in named:
            raise InputError(f"{name} is given twice")
        named[name] = path
    cdk_dask.report(named, out, **chosen)


def _name_and_path(source: str) -> tuple[str, str]:
    """A path or a URL may hold an equals sign of its own."""
    from cdk_dask.readers.sources import label_of

    name, _, path = source.partition("=")
    if name and path and "/" not in name and not Path(source).exists():
        return name, path
    return label_of(source).rstrip("/"), source
