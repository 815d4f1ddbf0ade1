"""Options that several commands share. Each has the name of the Python verbs' argument."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click
from click import option

from cdk_dask.settings import RULES, Settings

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorate in reversed(decorators):
            command = decorate(command)
        return command

    return apply


def setting(name: str) -> Decorator:
    """Left out, it is None, so that a verb can tell a choice from a default."""
    flag, rule, help = name.replace("_", "-"), RULES[name], Settings.help(name)
    if rule.kind is bool:
        return option(f"--{flag}/--no-{flag}", default=None, help=help)
    metavar = ("N" if rule.kind is int else "X") + "|auto" * rule.auto
    return option(f"--{flag}", type=rule.parse if rule.auto else rule.kind, metavar=metavar, help=help)


def several(name: str, default: str) -> Decorator:
    """A setting that takes a list of values."""
    return option(
        f"--{name}",
        multiple=True,
        type=lambda text: [RULES[name].parse(word.strip()) for word in text.split(",")],
        callback=lambda _, __, lists: sum(lists, []) or None,
        metavar="X,...",
        help=f"Repeatable, or with commas.  [default: {default}]",
    )


def repeatable(flag: str, metavar: str, help: str) -> Decorator:
    """A list, or None if it is not given."""
    return option(
        flag, multiple=True, metavar=metavar, help=help, callback=lambda _, __, all: list(all) or None
    )


inputs = together(
    repeatable(
        "--features", "[NAME=]FILE", "One view, a row an image. Repeatable. NAME defaults to the file's stem."
    ),
    repeatable(
        "--embedded-by", "[VIEW=]MODEL_NAME", "The pretrained model whose embeddings the features are."
    ),
    option("--ids", metavar="FILE", help="The id of each row of the features."),
    option("--tags", metavar="FILE", help="A table of ids and their tags."),
    option("--captions", metavar="FILE", help="A table of ids and free text, beside or in place of --tags."),
    repeatable("--images", "DIR", "A folder of pictures, in place of features. Repeatable."),
    option("--folder-tags", is_flag=True, default=None, help="With --images: take folder names as tags too."),
    option("--imageclef", metavar="DIR", help="The ImageCLEF collection, as distributed."),
    option("--split", type=click.Choice(["train", "devel", "test"]), help="Which part of --imageclef."),
)
describing = together(
    option("--views", metavar="NAMES", help="With --images: views to compute, with commas; or all, or none."),
    option(
        "--embed",
        metavar="MODEL_NAME|none",
        help="With --images: a pretrained model to describe them.  [default: SigLIP 2]",
    ),
    option(
        "--regions",
        type=int,
        metavar="N",
        help="With --images: parts of each to describe too; 0 for none.  [default: 30]",
    ),
)
concepts = option("--concepts", required=True, metavar="FILE", help="One concept a line.")
threshold = setting("threshold")
training = together(
    *map(setting, RULES),
    repeatable(
        "--corrections", "FILE", "A reviewed table, from `review`. Repeatable. The model keeps the answers."
    ),
    option("--forget-answers", is_flag=True, help="Drop the answers that the model has kept."),
)
graph = repeatable(
    "--graph",
    "FILE|NAME",
    "The context of runs 3 to 6: a table of links, groups or times; or tags, folder or nearest. "
    "Repeatable.  [default: tags]",
)
top = option("--top", type=int, metavar="K", help="Assign each image its best K concepts.")
keep_scores = option(
    "--keep-scores",
    type=int,
    metavar="N",
    help="Keep only each image's N best scores, and those of its assigned concepts.  [default: all]",
)
output_format = option(
    "--format",
    type=click.Choice(["csv", "parquet", "parquet-parts", "imageclef", "xmp"]),
    help="[default: by the output's suffix, or csv]",
)
cluster = together(
    option("--scheduler", metavar="ADDRESS", help="A running Dask scheduler."),
    option("--scheduler-file", metavar="FILE", help="The file that a running scheduler wrote."),
    option("--workers", type=int, metavar="N", help="Local worker processes.  [default: a thread a core]"),
    option("--memory", metavar="SIZE", help="What the local workers may use together, such as 8GB."),
)
shown_images = repeatable(
    "--images", "DIR", "A folder of the pictures. Repeatable.  [default: the collection's]"
)
overwrite = option("--overwrite", is_flag=True, help="Replace what is there.")
dry_run = option("--dry-run", is_flag=True, help="Print the stages, tasks, memory and disk, and stop.")
as_json = option("--json", "as_json", is_flag=True, help="Print JSON.")


def given(options: dict[str, Any]) -> dict[str, Any]:
    """What was left out keeps the verb's own default."""
    return {name: value for name, value in options.items() if value is not None}
