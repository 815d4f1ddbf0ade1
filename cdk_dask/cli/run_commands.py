"""The commands that do the whole job."""

from __future__ import annotations

from typing import Any

import click

import cdk_dask
from cdk_dask.cli import options
from cdk_dask.cli.printing import say, show_json


@click.command()
@options.inputs
@options.describing
@click.option(
    "--concepts", metavar="FILE", help="One concept a line.  [default: OUT/concepts.txt, drafted if missing]"
)
@click.option(
    "--out", required=True, metavar="DIR", help="For the collection, model, annotations and report."
)
@options.training
@options.top
@options.keep_scores
@options.output_format
@click.option("--truth", metavar="FILE", help="True concepts, to measure against. Training never sees them.")
@click.option(
    "--compare", is_flag=True, help="Also train the paper's six runs, and report them side by side."
)
@click.option("--overwrite", is_flag=True, help="Do the whole job afresh. Answers and edited files are kept.")
@options.as_json
@options.cluster
def run(as_json: bool, **arguments: Any) -> None:
    """Ingest, train, annotate the same images and write a report. Run it again to update the result."""
    outcome = cdk_dask.run(**options.given(arguments))
    show_json(outcome.to_dict()) if as_json else say(outcome)


@click.command()
@click.argument("folder", metavar="[DIR]", default="cdk-dask-demo")
@options.cluster
def demo(**arguments: Any) -> None:
    """Draw a small synthetic collection in DIR, and run the job on it."""
    from cdk_dask.demo import NOTE, run_demo

    say(run_demo(**arguments))
    say(NOTE)
