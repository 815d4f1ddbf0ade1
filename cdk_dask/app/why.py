"""Why a photo has a concept or lacks it: one plain sentence, and where it was seen."""

from __future__ import annotations

from typing import Any

from scipy.ndimage import binary_fill_holes

from cdk_dask.api.explain import Explanation, explain
from cdk_dask.app.desk import Desk

_WEIGHTY = 0.15  # A reason that weighs less than this share of the greatest is left out.
_MARKED = 0.5  # A region is marked where the concept is seen at least this strongly.
_MOST = 0.75  # A greater share of the picture is not marked.


def why(desk: Desk, id: str, concept: str) -> Any:
    with desk.current() as session:
        row, column = session.row(id), session.column(concept)
        said, is_assigned = session.said(row, column), bool(session.preview.scores(column)[1][row])
        was_assigned = bool(session.written.assigned[row, column])
    verdict = f"“{concept}” is {'assigned' if is_assigned else 'not assigned'}"
    if said is not None:
        return {"sentence": f"{verdict} because you answered {'Yes' if said else 'No'}.", "region": None}
    found = explain(session.model, session.collection, id, concept)
    text = sentence(found, verdict, is_assigned, is_assigned != was_assigned)
    if concept in session.model.text_off:
        text += " The image-text model is off for this concept."
    seen = found.where if is_assigned else None
    # A hole would draw the eye, and look like the part that is meant.
    if seen is None or not (region := binary_fill_holes(seen >= _MARKED)).any():
        return {"sentence": text, "region": None}
    if region.mean() > _MOST:
        return {"sentence": f"{text} It was seen all over the picture.", "region": None}
    return {"sentence": f"{text} It was seen in the bright part.", "region": region.tolist()}


def sentence(found: Explanation, verdict: str, is_assigned: bool, follows_answers: bool) -> str:
    """The `verdict`, the weighty reasons for it, and the weightiest against."""
    parts = {part: value for part, value in found.parts.items() if _clause(found, part, True)}
    least = _WEIGHTY * max(map(abs, found.parts.values()), default=0)
    weighty = sorted((part for part in parts if abs(parts[part]) > least), key=lambda part: -abs(parts[part]))
    agreeing, against = (
        [_clause(found, part, side) for part in weighty if (parts[part] > 0) == side]
        for side in (is_assigned, not is_assigned)
    )
    if follows_answers:
        agreeing = ["your answers about other photos, or related concepts, say so"]
    elif not agreeing:
        agreeing = [
            "it is common here, or follows from a related concept"
            if is_assigned
            else "too little speaks for it"
        ]
    return f"{verdict} because {' and '.join(agreeing[:2])}{f', although {against[0]}' if against else ''}."


def _clause(found: Explanation, part: str, speaks_for: bool) -> str:
    """Nothing for a part that is the same for every photo."""
    weights = found.keywords.set_index("keyword")["weight"]
    words = _quoted(weights.index[(weights > 0) == speaks_for][:2].tolist())
    clauses = {
        "text": ("the picture fits the word poorly", "the picture fits the word"),
        "visual": ("it looks unlike the photos tagged so", "it looks like other photos tagged so"),
        "context": (f"its other tags{words} rarely go with it", f"its other tags{words} often go with it"),
        "tag match": (
            "no tag names it",
            f"it is tagged “{found.matched[0]}”" if found.matched else "of its tags",
        ),
        "tree": ("a concept that excludes it fits better", "it shows a narrower concept"),
        "answers": ("you said No to similar photos", "you said Yes to similar photos"),
    }
    return clauses.get(part, ("", ""))[speaks_for]


def _quoted(words: list[str]) -> str:
    return f" ({', '.join(words)})" if words else ""
