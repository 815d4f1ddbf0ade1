"""Writes docs/commands.md from the commands' own help: python -m tests.command_reference"""

from copy import copy
from pathlib import Path

import click

from cdk_dask.cli import main

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
HEAD = """# Commands

`COLLECTION` and `MODEL` are Zarr stores, by path or URL. Results go to standard output, and progress and
notes to standard error; `cdk-dask --quiet COMMAND` drops those. Bad input ends with one message and a
non-zero status. After an interruption, the same command resumes.
`python -m tests.command_reference` rewrites this page.
"""


def reference():
    root = click.Context(main, info_name="cdk-dask", terminal_width=112, **main.context_settings)
    sections = [HEAD]
    for name in main.list_commands(root):
        command = copy(main.get_command(root, name))
        command.add_help_option = False
        sections.append(
            f"## {name}\n\n```text\n{command.get_help(click.Context(command, root, name))}\n```\n"
        )
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(reference())
