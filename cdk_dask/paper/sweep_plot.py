"""A sweep's measures against gamma, as a self-contained SVG. It holds numbers only, and no user's text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from cdk_dask.api.evaluate import TITLES

if TYPE_CHECKING:
    import pandas as pd

MEASURES = {name: TITLES[name] for name in ("map_by_image", "map_by_concept", "mf_samples", "mf_concepts")}
_COLOURS = ("#555", "#aaa", "#0072b2", "#56b4e9", "#d55e00", "#e69f00")  # of runs 1 to 6
_DASHES = ("none", "7 3", "2 3", "7 3 2 3")
_WIDTH, _HEIGHT = 330, 230  # of a panel


def gamma_curves(table: pd.DataFrame) -> str:
    """A panel a measure, and a line for each run and number of iterations in the `table`."""
    counts = sorted(set(table.iterations) - {0}) or [0]
    lines = []
    for (run, count), rows in table.sort_values("gamma").groupby(["run", "iterations"]):
        dashes = _DASHES[counts.index(count) % len(_DASHES)] if count else "none"
        name = f"run {run}" + (f", iterations {count}" if len(counts) > 1 and count else "")
        lines.append(
            (name, f'stroke="{_COLOURS[run - 1]}" stroke-dasharray="{dashes}" stroke-width="2"', rows)
        )
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for n, measure in enumerate(MEASURES):
        place = f"translate({n % 2 * _WIDTH} {n // 2 * _HEIGHT})"
        parts += [f'<g transform="{place}">', *_panel(table, measure, lines), "</g>"]
    for n, (name, stroke, _) in enumerate([*lines, ("○ gamma auto", "", None)]):
        parts.append(f'<path d="M{2 * _WIDTH} {36 + 18 * n}h26" {stroke}/>')
        parts.append(_text(2 * _WIDTH + 32, 40 + 18 * n, name, "start"))
    width, height = 2 * _WIDTH + 160, max(2 * _HEIGHT, 60 + 18 * len(lines))
    look = f'viewBox="0 0 {width} {height}" width="{width}" font-size="12" font-family="sans-serif"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {look}>{"".join(parts)}</svg>\n'


def _panel(table: pd.DataFrame, measure: str, lines: list) -> Iterator[str]:
    """Gamma is on a logarithmic scale. A run with no context is a level line."""
    gammas, percent = sorted(set(table.gamma) - {0}) or [1], 100 * table[measure].fillna(0)
    step = next(step for step in (1, 2, 5, 10, 20) if np.ptp(percent) <= 5 * step)
    levels = np.arange(percent.min() // step, percent.max() // step + 2) * step
    left, right, top, bottom = 40, _WIDTH - 25, 30, _HEIGHT - 40

    def x(gamma: float) -> float:
        return round(np.interp(np.log(gamma), np.log([gammas[0] / 1.1, gammas[-1] * 1.1]), [left, right]), 1)

    def y(level: float) -> float:
        return round(np.interp(level, levels[[0, -1]], [bottom, top]), 1)

    yield _text(_WIDTH / 2, 18, f"{MEASURES[measure]}, %") + _text(_WIDTH / 2, bottom + 32, "gamma")
    for level in levels:
        yield f'<path d="M{left} {y(level)}H{right}" stroke="#e4e4e4"/>'
        yield _text(left - 6, y(level) + 4, f"{level:g}", "end")
    for gamma in sorted(set(table.gamma[~table.auto]) - {0}) or gammas:
        yield _text(x(gamma), bottom + 16, f"{gamma:g}")
    for _, stroke, rows in lines:
        points = [(row.gamma, y(percent[row.Index]), row.auto) for row in rows.itertuples()]
        path = " ".join(
            f"{x(gamma)},{level}" if gamma else f"{left},{level} {right},{level}"
            for gamma, level, _ in points
        )
        yield f'<polyline points="{path}" fill="none" {stroke}/>'
        for gamma, level, auto in points:
            if gamma:
                circle = f'cx="{x(gamma)}" cy="{level}" r="{4 if auto else 1}" fill="white"'
                yield f'<circle {circle} {stroke} style="stroke-dasharray: none"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>'
