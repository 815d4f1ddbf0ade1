"""The `report` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from cdk_dask.cli import options
from cdk_dask.errors import InputError


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="[NAME=]SOURCE...")
@click.option("--out", default="report.html", show_default=True, metavar="FILE", help="The page to write.")
@click.option("--truth", metavar="FILE", help="True concepts to measure against.")
@click.option("--model", metavar="MODEL", help="The model that made the first SOURCE.")
@click.option("--collection", metavar="COLLECTION", help="What it annotated. With --model, tags are doubted.")
@click.option("--images", metavar="DIR", help="The folder of pictures.  [default: the collection's]")
@options.overwrite
def report(sources: tuple[str, ...], out: str, **chosen: Any) -> None:
    """Show annotations on one self-contained HTML page.

    A SOURCE is a file of annotations, or a folder that `run` wrote, which brings its own model, collection
    and truth. The first is featured, and all are compared side by side.
    """
    from cdk_dask import reporting

    named: dict[str, str] = {}
    for name, path in map(_name_and_path, sources):
        if name in named:
            raise InputError(f"{name} is given twice")
        named[name] = path
    reporting.report(named, out, **chosen)


def _name_and_path(source: str) -> tuple[str, str]:
    """A path or a URL may hold an equals sign of its own."""
    from cdk_dask.readers.sources import label_of

    name, _, path = source.partition("=")
    if name and path and "/" not in name and not Path(source).exists():
        return name, path
    return label_of(source).rstrip("/"), source
