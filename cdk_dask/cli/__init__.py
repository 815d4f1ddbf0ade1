"""The command line. Each command parses, calls the Python verb of its name, and shows the result."""

from __future__ import annotations

import atexit
import gc
import io
import logging
import sys
from typing import Any

import click

from cdk_dask import __version__
from cdk_dask.cli.concept_commands import concepts, labels
from cdk_dask.cli.printing import PrintableFormatter, printable
from cdk_dask.cli.reading_commands import evaluate, inspect, report
from cdk_dask.cli.review_commands import explain, review, search
from cdk_dask.cli.run_commands import demo, run
from cdk_dask.cli.serve_command import serve
from cdk_dask.cli.stage_commands import annotate, drop, gram, ingest, sweep, train
from cdk_dask.cli.submit_command import submit
from cdk_dask.cli.write_back_command import write_back
from cdk_dask.errors import CdkError

# In the order of `--help`.
_COMMANDS = [demo, run, write_back, concepts, labels, ingest, train, annotate, evaluate, report]
_COMMANDS += [serve, review, search, explain, drop, gram, sweep, inspect, submit]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows, Click would expand a quoted pattern such as "data/*.tar" into many arguments.
        options["windows_expand_args"] = False
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CdkError as error:
            raise click.ClickException(printable(str(error))) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise click.ClickException(printable(f"{error.filename}: {error.strerror}")) from None


@click.group(
    cls=_Commands,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="cdk-dask")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress and no notes.")
@click.pass_context
def main(ctx: click.Context, quiet: bool) -> None:
    """Turn a large image collection with noisy tags into clean concept annotations."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a tag may hold letters that the terminal's encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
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
