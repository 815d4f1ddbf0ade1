"""The commands that only read, and need no cluster."""

from __future__ import annotations

from typing import Any

import click

import cdk_dask
from cdk_dask.cli import options
from cdk_dask.cli.show import say, show_frame, show_json


@click.command()
@click.option("--tags", required=True, metavar="FILE", help="A table of ids and their tags.")
@options.concepts
@click.option("--top", type=int, default=8, show_default=True, metavar="K", help="Tags listed a concept.")
@options.as_json
def labels(as_json: bool, **arguments: Any) -> None:
    """Show each concept's positives, matching tags and possible synonyms."""
    table = cdk_dask.labels(**arguments)
    if as_json:
        return show_json(table.to_dict("records"))
    show_frame(table)
    if empty := table.concept[table.positives == 0].tolist():
        say(f"No positives, so never assigned: {', '.join(empty)}")
    return None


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
