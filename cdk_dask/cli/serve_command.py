"""The `serve` command."""

from __future__ import annotations

from typing import Any

import click

import cdk_dask
from cdk_dask.cli import options


@click.command()
@click.argument("folder", metavar="DIR")
@click.option(
    "--port", type=int, default=0, metavar="N", help="The port to listen on.  [default: any free one]"
)
@options.shown_images
def serve(**arguments: Any) -> None:
    """Answer questions about a run, browse it and check it, in your browser.

    DIR is a folder that `run` wrote. The app listens on this machine only, at the address that it prints.
    """
    cdk_dask.serve(**arguments, wait=True)
