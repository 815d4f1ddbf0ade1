"""The command line. Each command parses, calls the Python verb of its name, and shows the result."""

from __future__ import annotations

import atexit
import gc
import logging
import sys
from importlib import import_module
from typing import Any

import click

from cdk_dask import __version__
from cdk_dask.errors import CdkError

# Each command's module, in the order of `--help`.
_HOMES = {
    "demo": "run",
    "run": "run",
    "labels": "measure",
    "ingest": "build",
    "train": "build",
    "annotate": "build",
    "evaluate": "measure",
    "report": "report",
    "review": "review",
    "search": "review",
    "explain": "review",
    "drop": "build",
    "gram": "build",
    "inspect": "measure",
    "submit": "submit",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_HOMES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return getattr(import_module(f"cdk_dask.cli.{_HOMES[name]}"), name) if name in _HOMES else None

    def invoke(self, ctx: click.Context) -> Any:
        from cdk_dask.cli.show import printable

        try:
            return super().invoke(ctx)
        except CdkError as error:
            raise click.ClickException(printable(str(error))) from None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="cdk-dask")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress and no notes.")
@click.pass_context
def main(ctx: click.Context, quiet: bool) -> None:
    """Turn a large image collection with noisy tags into clean concept annotations."""
    from cdk_dask.cli.show import PrintableFormatter

    # Looking for garbage among the libraries' objects, as they load and at exit, costs half a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    log, handler = logging.getLogger("cdk_dask"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(PrintableFormatter())
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.ERROR if quiet else logging.INFO)
    ctx.call_on_close(lambda: log.removeHandler(handler))
    ctx.call_on_close(lambda: log.setLevel(level))
