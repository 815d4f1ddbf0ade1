"""Results to files. Each output appears whole or not at all, and replaces nothing unasked."""

from cdk_dask.writers.atomic import Output
from cdk_dask.writers.outputs import (
    FORMATS,
    check_output,
    format_of,
    open_writer,
    table_format,
    write_table,
    write_text,
)
from cdk_dask.writers.overlap import check_apart

__all__ = [
    "FORMATS",
    "Output",
    "check_apart",
    "check_output",
    "format_of",
    "open_writer",
    "table_format",
    "write_table",
    "write_text",
]
