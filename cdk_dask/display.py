"""Results as a notebook shows them. Users' text is never read as markup or as mathematics."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def as_html(*parts: str | pd.DataFrame) -> str:
    """A paragraph for each text, and a table for each frame."""
    shown = (
        f"<p>{html.escape(part)}</p>" if isinstance(part, str) else _cells(part).to_html(index=False)
        for part in parts
    )
    return without_maths("".join(shown))


def as_text(*parts: str | pd.DataFrame) -> str:
    return "\n".join(part if isinstance(part, str) else _cells(part).to_string(index=False) for part in parts)


def some_of(names: Sequence[str], most: int = 5) -> str:
    """For a message that must stay short however many `names` there are.

    >>> some_of("abcd", 2)
    'a, b and 2 more'
    """
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def without_maths(markup: str) -> str:
    """Jupyter would typeset what stands between two dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'


def _cells(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.map(_cell)


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        text = ", ".join(value)
        return text if len(text) <= 80 else f"{text[:79]}…"
    return f"{value:z.3f}" if isinstance(value, float) else value
