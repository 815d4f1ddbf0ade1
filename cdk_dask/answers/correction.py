"""What a concept's answers say about its other images, as a shift of their log odds.

An answer to our question is a fair observation, since the question was chosen without seeing it. Those fit a
Bayesian logistic regression, which may move the whole concept.

Someone who browses marks mostly mistakes, and that says nothing of how many there are. So a picked answer
moves pictures that look more like it than the concept's others do, and only its own way. Where both Yes and
No were picked, the regression also learns what tells them apart, and leaves the concept's level alone.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import expit, logit

from cdk_dask.store import Folder, load, save

DIRECTIONS = 64  # the principal components that stand for what a picture looks like

LEVEL = 1.5  # the prior's standard deviation for the constant, in log odds
SLOPE = 0.2  # the same, for the weight of the concept's own log odds
MATCH = 1.0  # the same, for the weight of a tag that names the concept
REGIONS = 0.4  # the same, for the weight of what the regions add to the text's score
LOOKS = 2.4  # the same, for all the principal components together
SURE = 0.9  # An answer about a surer pair counts for less, so that one slip cannot upset a concept.
NEARNESS = 1.5  # how far from its cut-off a pair can be, in log odds, and still be moved across
_STEPS = 50  # of the fit

CONTRAST = 0.75  # what those standard deviations are multiplied by for picked answers
_FREE = 10.0  # the standard deviation of a prior that lets a constant be what it likes
ALIKE = 0.25  # the least cosine between two looks, for a picked answer about one to move the other
SURPRISE = 4.5  # A picked answer counts in full if the model was wrong by so many log odds.
ALONE = 0.7  # the log odds by which one such answer moves a picture, for each unit of cosine above the least
AGREED = {-1: 200.0, 1: 40.0}  # the same, where many Nos or Yeses all agree
BEYOND = 1.5  # Likeness alone takes a picture at most so many log odds past its cut-off.
_BAND = 2048  # the pictures that are compared with the answers at a time


class Likeness(NamedTuple):
    """Turns a picture's vector into its look: its principal components, as a vector of length 1."""

    centre: np.ndarray
    directions: np.ndarray

    @classmethod
    def fit(cls, vectors: np.ndarray, standardise: bool) -> Likeness:
        centre, width = vectors.mean(axis=0), vectors.shape[1]
        scales = np.maximum(vectors.std(axis=0), 0.1) if standardise else np.ones(width, np.float32)
        scaled = (vectors - centre) / scales
        _, directions = eigh(scaled.T @ scaled, subset_by_index=[max(width - DIRECTIONS, 0), width - 1])
        return cls(centre, directions / scales[:, None])

    def looks(self, vectors: np.ndarray) -> np.ndarray:
        components = (vectors - self.centre) @ self.directions
        return components / np.maximum(np.linalg.norm(components, axis=1, keepdims=True), 1e-6)


class Seen(NamedTuple):
    """Some images, as one concept's correction reads them. The scores have seen no answer."""

    odds: np.ndarray
    cutoffs: np.ndarray  # in log odds
    match: np.ndarray
    regions: np.ndarray
    looks: np.ndarray

    def take(self, rows: np.ndarray | slice) -> Seen:
        return Seen(*(values[rows] for values in self))

    def features(self) -> np.ndarray:
        """A row an image, scaled so that each weight's prior is a standard normal distribution."""
        own = np.full(len(self.odds), LEVEL), SLOPE * self.odds, MATCH * self.match, REGIONS * self.regions
        return np.column_stack([*own, LOOKS * self.looks])

    def times(self, weights: np.ndarray) -> np.ndarray:
        """`features() @ weights`, without making the features."""
        level, slope, match, regions = (weights[:4] * (LEVEL, SLOPE, MATCH, REGIONS)).astype(np.float32)
        looks = self.looks @ (LOOKS * weights[4:]).astype(np.float32)
        return level + slope * self.odds + match * self.match + regions * self.regions + looks


class Correction(NamedTuple):
    """One concept's. `weights` come from the asked answers, and the rest has a row for every answer."""

    weights: np.ndarray
    looks: np.ndarray
    signs: np.ndarray  # +1 for Yes and -1 for No
    floors: np.ndarray  # the cosine above which a picture counts as like this one
    strengths: np.ndarray  # from 0 to 1; 0 for an answer that was asked, or that the scores agree with

    @classmethod
    def fit(cls, seen: Seen, present: np.ndarray, asked: np.ndarray, usual: np.ndarray) -> Correction:
        """`seen` are the answered images, and `usual` is the concept's part of `usual_sums`."""
        weights = most_probable(seen.features()[asked], seen.odds[asked], present[asked])
        odds = seen.odds + seen.times(weights)
        weights += _contrast(seen.take(~asked), odds[~asked], present[~asked], usual[2])
        signs = np.where(present, 1, -1)
        error = signs * (seen.cutoffs - seen.odds - seen.times(weights))
        strengths = ~asked * np.clip(error / SURPRISE, 0, 1) ** 2
        # Where the sample holds little of the concept, the answered pictures stand for it too.
        own = [seen.looks[present == side].sum(axis=0) / max(sum(present == side), 1) for side in (0, 1)]
        means = (usual[:2, 4:] + own) / (usual[:2, :1] + 1)
        floors = np.maximum((seen.looks * means[present.astype(int)]).sum(axis=1), ALIKE)
        return cls(weights, *(each.astype(np.float32) for each in (seen.looks, signs, floors, strengths)))

    def shift(self, seen: Seen) -> np.ndarray:
        """What to add to these images' log odds."""
        shift = seen.times(self.weights) if self.weights.any() else np.zeros(len(seen.odds), np.float32)
        margins = seen.odds + shift - seen.cutoffs
        for sign in np.unique(self.signs[self.strengths > 0]).astype(int).tolist():
            room = BEYOND - sign * margins
            movable = np.flatnonzero(room > 0)
            for rows in np.array_split(movable, 1 + len(movable) // _BAND):
                shift[rows] += sign * np.minimum(self._pull(seen.looks[rows], sign), room[rows])
        return shift

    def _pull(self, looks: np.ndarray, sign: int) -> np.ndarray:
        """How far the picked answers of this `sign` move each of these pictures."""
        picked = (self.signs == sign) & (self.strengths > 0)
        cosines, floors = looks @ self.looks[picked].T, self.floors[picked]
        rows, voters = np.divmod(np.flatnonzero(cosines > floors), len(floors))
        # A picture that is more like an answer of the other kind stays where it is.
        others, reached = np.zeros(len(looks), np.float32), np.flatnonzero(np.bincount(rows))
        others[reached] = (self.looks[self.signs != sign] @ looks[reached].T).max(axis=0, initial=0)
        excess = cosines[rows, voters] - np.maximum(floors[voters], others[rows])
        votes = np.maximum(excess, 0) * self.strengths[picked][voters]
        np.maximum.at(strongest := np.zeros(len(looks), np.float32), rows, votes)
        total, squares = (np.bincount(rows, each, len(looks)) for each in (votes, votes.astype(float) ** 2))
        # The effective number of other voters is 0 for a lone answer. Among many, some agree by chance.
        agreement = np.maximum(total**2 / np.maximum(squares, 1e-12) - 1, 0) / (len(floors) + 2)
        return ALONE * strongest + AGREED[sign] * agreement * total / (len(floors) + 2)


def usual_sums(seen: Seen) -> np.ndarray:
    """For `seen` with a column a concept: concepts x 3 x features, as sums of the features before scaling.

    They are over the images on which a No could be picked, those that are likely to have been missed, and
    those near the cut-off.
    """
    margins = seen.odds - seen.cutoffs
    sums = []
    for shares in (margins >= 0, expit(seen.odds) * (margins < 0), nearness(margins)):
        own = [
            (shares * values).sum(axis=0)
            for values in (1.0, seen.odds, seen.match, seen.regions.astype(float))
        ]
        sums.append(np.column_stack([*own, shares.T @ seen.looks]))
    return np.stack(sums, axis=1)


def nearness(margins: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * np.minimum((margins / NEARNESS) ** 2, 100))


def _contrast(seen: Seen, odds: np.ndarray, present: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Weights that tell picked Yeses from picked Nos, and sum to no shift over the images `near` the cut-off.

    As in a case-control study, picking changes only the constant. The assigned images and the others each get
    a constant of their own, which is then dropped. A side with one kind of answer thus teaches nothing.
    """
    sides = np.column_stack([odds >= seen.cutoffs, odds < seen.cutoffs])
    sides &= sides[present].any(axis=0) & sides[~present].any(axis=0)
    used, features = sides.any(axis=1), CONTRAST * seen.features()[:, 1:]
    weights = (
        CONTRAST * most_probable(np.hstack([_FREE * sides, features])[used], odds[used], present[used])[2:]
    )
    means = near[1:] / near[0] * np.r_[SLOPE, MATCH, REGIONS, np.full(len(near) - 4, LOOKS)]
    return np.r_[-(means @ weights) / LEVEL, weights]


def log_odds(scores: np.ndarray) -> np.ndarray:
    return logit(np.clip(scores, 1e-5, 1 - 1e-5))


def shifted(scores: np.ndarray, odds: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return np.where(shift == 0, scores, expit(odds + shift))


def most_probable(features: np.ndarray, odds: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The posterior mode of the weights, given some answers and the log `odds` before them."""
    # Newton's steps can diverge here. A bound on the curvature, 1/4, makes every step an improvement.
    trust = np.minimum(expit(odds) * expit(-odds) / (SURE * (1 - SURE)), 1)
    _, sizes, right = np.linalg.svd(features * np.sqrt(trust)[:, None], full_matrices=False)
    reduced, weights = features @ right.T, np.zeros(len(sizes))
    for _ in range(_STEPS):
        errors = trust * (present - expit(odds + reduced @ weights))
        weights += (reduced.T @ errors - weights) / (1 + sizes**2 / 4)
    return weights @ right


def save_corrections(folder: Folder, likeness: Likeness, corrections: Mapping[int, Correction]) -> None:
    """Each of the `corrections` is that of the concept in a column."""
    weights, *by_answer = zip(*corrections.values(), strict=True)
    arrays = likeness._asdict() | dict(
        zip(Correction._fields[1:], map(np.concatenate, by_answer), strict=True)
    )
    arrays |= {"weights": weights, "columns": list(corrections), "counts": list(map(len, by_answer[0]))}
    for name, values in arrays.items():
        save(folder / name, np.array(values))


def load_corrections(folder: Folder) -> tuple[Likeness, dict[int, Correction]]:
    ends = np.cumsum(load(folder / "counts"))[:-1]
    by_answer = (np.split(load(folder / name), ends) for name in Correction._fields[1:])
    corrections = map(Correction, load(folder / "weights"), *by_answer)
    likeness = Likeness(*(load(folder / name) for name in Likeness._fields))
    return likeness, dict(zip(load(folder / "columns").tolist(), corrections, strict=True))
