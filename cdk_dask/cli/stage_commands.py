"""The commands that each run one stage."""

from __future__ import annotations

from typing import Any

import click

import cdk_dask
from cdk_dask.cli import options
from cdk_dask.cli.printing import say, show_json
from cdk_dask.settings import RULES


@click.command()
@click.argument("collection")
@options.inputs
@options.describing
@click.option("--like", metavar="STORE", help="Use this model's or collection's views and codebooks.")
@click.option("--append", is_flag=True, help="Add new images to the collection.")
@click.option("--update", is_flag=True, help="Follow new, edited, moved and deleted inputs.")
@click.option("--replace-tags", is_flag=True, help="Give all the collection's images the --tags.")
@options.overwrite
@options.cluster
def ingest(**arguments: Any) -> None:
    """Store features or pictures, ids and tags as a COLLECTION."""
    say(cdk_dask.ingest(**options.given(arguments)))


@click.command()
@click.argument("collection")
@options.concepts
@click.option("--model", required=True, metavar="MODEL", help="The store to write.")
@options.training
@options.graph
@click.option("--truth", metavar="FILE", help="True concepts of a few images, to refine the cut-offs.")
@click.option("--add", is_flag=True, help="Add these concepts to the model, and keep its others.")
@options.dry_run
@options.overwrite
@options.as_json
@options.cluster
def train(as_json: bool, **arguments: Any) -> None:
    """Learn the concepts from a COLLECTION's tags."""
    result = cdk_dask.train(**arguments)
    if not as_json:
        say(result)
    elif isinstance(result, cdk_dask.Plan):
        show_json(result.to_dict())
    else:
        show_json(result.summary() | {"model": str(result.store), "seconds": result.seconds})
    if isinstance(result, cdk_dask.Plan):
        result.check()


@click.command()
@click.argument("model")
@click.argument("collection", required=False)
@options.inputs
@click.option(
    "--out",
    required=True,
    metavar="FILE",
    help="Where to write: for xmp, a new folder; for parquet-parts, a folder to make or add to.",
)
@options.output_format
@options.top
@options.threshold
@options.keep_scores
@click.option(
    "--untagged",
    type=click.Choice(["visual", "neighbours"]),
    default="visual",
    show_default=True,
    help="Runs 3 to 6: score an image with no known keyword by its pixels, or by its neighbours' context.",
)
@click.option("--scratch", metavar="DIR", help="A folder that the workers can write to.  [default: by --out]")
@options.overwrite
@options.as_json
@options.cluster
def annotate(as_json: bool, **arguments: Any) -> None:
    """Annotate a COLLECTION, or inputs, with a MODEL."""
    found = cdk_dask.annotate(**options.given(arguments), collect=False)
    if as_json:
        from cdk_dask.readers.sources import label_of
        from cdk_dask.store import Folder

        places = {"annotations": arguments["out"], "model": arguments["model"]}
        result: dict[str, Any] = {name: str(Folder.at(label_of(path))) for name, path in places.items()}
        show_json(
            result | {"images": found.written, "visual_only": found.visual_only, "concepts": found.concepts}
        )
    else:
        say(f"Wrote {arguments['out']}")


@click.command()
@click.argument("collection")
@click.option("--gamma", type=float, metavar="X", help="The weight of the context.  [default: 1]")
@click.option("--iterations", type=int, metavar="N", help="Iterations of the context kernel.  [default: 2]")
@options.dry_run
@options.cluster
def gram(**arguments: Any) -> None:
    """Store a COLLECTION's exact K0 and context-dependent kernel."""
    result = cdk_dask.gram(**options.given(arguments))
    say(result)
    if isinstance(result, cdk_dask.Plan):
        result.check()


@click.command()
@click.argument("collection")
@options.concepts
@click.option(
    "--truth", required=True, metavar="FILE", help="True concepts of some images, only measured against."
)
@options.several("run", "1 to 6")
@options.several("gamma", "auto,1,3,10,30")
@options.several("iterations", "2")
@options.graph
@options.together(*(options.setting(name) for name in RULES if name not in ("run", "gamma", "iterations")))
@click.option("--out", metavar="FILE", help="Write the table, as CSV or Parquet.")
@click.option("--plot", metavar="FILE", help="Write the curves, as SVG.")
@click.option(
    "--scratch", metavar="DIR", help="A folder that the workers can write to.  [default: by the collection]"
)
@options.overwrite
@options.cluster
def sweep(**arguments: Any) -> None:
    """Measure the paper's runs at many gammas, on a COLLECTION's own images."""
    say(cdk_dask.sweep(**arguments))


@click.command()
@click.argument("model")
@click.argument("names", metavar="CONCEPT...", nargs=-1, required=True)
def drop(model: str, names: tuple[str, ...]) -> None:
    """Take concepts out of a MODEL."""
    say(cdk_dask.drop_concepts(model, names))
