"""`cdk-dask write-back`: a run's keywords into the photos' sidecars."""

from __future__ import annotations

from typing import Any

import click

import cdk_dask
from cdk_dask.cli import options
from cdk_dask.cli.printing import say


@click.command("write-back")
@click.argument("folder", metavar="DIR")
@click.option("--dry-run", is_flag=True, help="List the changes, and write nothing.")
@click.option("--undo", is_flag=True, help="Take the last write-back back. Repeat it to go further.")
@click.option(
    "--confidence",
    type=float,
    metavar="P",
    help="The least score of a keyword. 0 takes all assigned.  [default: 0.9; 0.95 if tagged]",
)
@click.option("--put-back", is_flag=True, help="Add keywords again that someone has removed.")
@click.option("--own-tree", is_flag=True, help="File the keywords in your own branches too.")
def write_back(**arguments: Any) -> None:
    """Merge the confident keywords of the run in DIR into sidecars beside the photos."""
    from cdk_dask.archive.sidecar_changes import EDITED_SINCE

    changes = cdk_dask.write_back(**options.given(arguments))
    for id in sorted({*changes.added, *changes.withdrawn}) if changes.dry_run else ():
        signed = [f"+{word}" for word in changes.added.get(id, ())]
        say(f"{id}: {', '.join(signed + [f'-{word}' for word in changes.withdrawn.get(id, ())])}")
    for id, reason in changes.left.items():
        say(f"Left {id}: {reason}")
    say(changes)
    if set(changes.left.values()) - {EDITED_SINCE}:
        raise click.exceptions.Exit(1)
