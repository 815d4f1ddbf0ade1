"""Options that several commands share. Each has the name of the Python verbs' argument."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click
from click import option

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorate in reversed(decorators):
            command = decorate(command)
        return command

    return apply


inputs = together(
    option(
        "--features",
        multiple=True,
        metavar="[NAME=]FILE",
        callback=lambda _context, _option, files: list(files) or None,
        help="One view, a row an image. Repeatable. NAME defaults to the file's stem.",
    ),
    option("--ids", metavar="FILE", help="The id of each row of the features."),
    option("--tags", metavar="FILE", help="A table of ids and their tags."),
    option("--images", metavar="DIR", help="A folder of pictures, in place of features."),
    option("--imageclef", metavar="DIR", help="The ImageCLEF collection, as distributed."),
    option("--split", type=click.Choice(["train", "devel", "test"]), help="Which part of --imageclef."),
)
describing = together(
    option("--views", metavar="NAMES", help="With --images: views to compute, with commas; or all, or none."),
    option(
        "--embed", metavar="MODEL_NAME", help="With --images: a pretrained vision model as one more view."
    ),
)
concepts = option("--concepts", required=True, metavar="FILE", help="One concept a line.")
threshold = option("--threshold", type=float, metavar="T", help="One cut-off in place of the model's own.")
context = together(
    option("--gamma", type=float, metavar="G", help="The weight of the context.  [default: 1]"),
    option("--iterations", type=int, metavar="T", help="Iterations of the context kernel.  [default: 2]"),
)
training = together(
    option(
        "--run", type=int, metavar="1..6", help="One of the paper's runs, in place of the default recipe."
    ),
    context,
    option("--folds", type=int, metavar="N", help="SVMs averaged for each concept.  [default: 10]"),
    option("--seed", type=int, metavar="S", help="Fixes the result.  [default: 0]"),
    threshold,
    option(
        "--landmarks", type=int, metavar="N", help="Images that span runs 3 and 4's context.  [default: 1280]"
    ),
    option("--pool", type=int, metavar="N", help="A fold's images that all concepts share.  [default: 1500]"),
    option("--positives", type=int, metavar="N", help="A concept's positives in a fold.  [default: 500]"),
    option("--max-keywords", type=int, metavar="N", help="Keep the commonest keywords in the tag graph."),
    option(
        "--compact/--no-compact",
        default=None,
        help="Keep score tables in place of support images.  [default: for large collections]",
    ),
    option("--corrections", metavar="FILE", help="A reviewed table, from `review`."),
)
top = option("--top", type=int, metavar="K", help="Assign each image its best K concepts.")
output_format = option(
    "--format",
    type=click.Choice(["csv", "parquet", "imageclef", "xmp"]),
    help="[default: by the output's suffix, or csv]",
)
cluster = together(
    option("--scheduler", metavar="ADDRESS", help="A running Dask scheduler."),
    option("--scheduler-file", metavar="FILE", help="The file that a running scheduler wrote."),
    option("--workers", type=int, metavar="N", help="Local worker processes.  [default: a thread a core]"),
    option("--memory", metavar="SIZE", help="What the local workers may use together, such as 8GB."),
)
overwrite = option("--overwrite", is_flag=True, help="Replace what is there.")
dry_run = option("--dry-run", is_flag=True, help="Print the stages, tasks, memory and disk, and stop.")
as_json = option("--json", "as_json", is_flag=True, help="Print JSON.")


def given(options: dict[str, Any]) -> dict[str, Any]:
    """What was left out keeps the verb's own default."""
    return {name: value for name, value in options.items() if value is not None}
