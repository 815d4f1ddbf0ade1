"""The commands that question a model about images."""

from __future__ import annotations

from typing import Any

import click

import cdk_dask
from cdk_dask.cli import options
from cdk_dask.cli.printing import say, show_frame, show_json


@click.command()
@click.argument("model")
@click.argument("collection")
@click.option("--out", metavar="FILE", help="The table to fill in, for `train --corrections`.")
@click.option("--limit", type=int, metavar="N", help="Rows in each list.  [default: 100]")
@click.option(
    "--ask",
    type=int,
    metavar="N",
    help="In place of the two lists, the N questions whose answers would help most.",
)
@click.option("--truth", metavar="FILE", help="True concepts, to measure each list's precision at 50.")
@options.overwrite
@options.cluster
def review(**arguments: Any) -> None:
    """List a COLLECTION's likely missing tags and likely wrong ones."""
    result = cdk_dask.review(**arguments)
    if arguments["out"] is None:
        show_frame(result.table[result.table["list"] != "reviewed"].drop(columns="present"))
    say("\n".join(result.notes()))
    if arguments["out"] is not None:
        say(f"Wrote {arguments['out']}. Put yes or no under `present`, then train with --corrections.")


@click.command()
@click.argument("model")
@click.argument("collection")
@click.argument("concept")
@click.option("--top", type=int, default=20, show_default=True, metavar="K", help="Images to list.")
@options.as_json
@options.cluster
def search(as_json: bool, **arguments: Any) -> None:
    """List a COLLECTION's best images for a CONCEPT, or for any words in quotes."""
    found = cdk_dask.search(**arguments)
    return show_json(found.to_dict("records")) if as_json else show_frame(found)


@click.command()
@click.argument("model")
@click.argument("collection", required=False)
@click.option("--id", metavar="ID", help="The image. Needed unless there is only one.")
@click.option("--concept", required=True, metavar="NAME", help="One of the model's concepts.")
@options.inputs
@click.option("--top", type=int, default=10, show_default=True, metavar="K", help="Keywords to list.")
@options.as_json
def explain(as_json: bool, **arguments: Any) -> None:
    """Show the parts of one image's score for one concept."""
    explanation = cdk_dask.explain(**options.given(arguments))
    return show_json(explanation.to_dict()) if as_json else say(explanation)
