"""Whether an @one-of group covers every image, as colours do, or only some, as breeds of dog do.

If it covers them all, even a weak best member is likely. The tags tell: they then name a member as often
where the pixels see none as where they see one.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from msgspec import structs
from scipy.special import expit, logit

from cdk_dask.collection.views import spans
from cdk_dask.model.concept_set import ConceptSet
from cdk_dask.model.model_manifest import SetEntry
from cdk_dask.recipe.calibration import Probability
from cdk_dask.store import Folder
from cdk_dask.tags import TagLists
from cdk_dask.training.labelling import Labelling

IMAGES, AT_ONCE = 2048, 256  # that are scored, and how many at a time
NONES = np.linspace(0, -4, 17)  # the log odds of having no member that are tried
DEVIATION = 1.5  # of their normal prior around 0, at which the members only compete
COVERING = (0.78, 0.84)  # a group covers all images as the share with a member rises through this range
COVERING_CUTOFF = 0.2  # the share of its members' cut-offs that is then left


def with_groups_fitted(store: Folder, entry: SetEntry, labelling: Labelling) -> SetEntry:
    """The `entry` of a new set in `store`, with each group's log odds that an image has none of it."""
    source, trained = labelling.source, ConceptSet(store, entry, labelling.source.views, remember=True)
    if not (trained.tree.groups and isinstance(entry.combination, Probability)):
        return entry
    typical = np.flatnonzero(labelling.typical)
    rows, seen, tagged = np.sort(np.random.default_rng(0).permutation(typical)[:IMAGES]), [], []
    for some in (rows[span] for span in spans(len(rows), AT_ONCE)):
        pixels = replace(source.images(some), tags=TagLists.empty(len(some)))
        seen.append(trained.tree.totals(trained.score(pixels).scores))
        tagged.append(trained.tree.totals(labelling.matches[some].toarray()))
    nones, shares = zip(*map(none_odds, np.hstack(seen), np.hstack(tagged) > 0), strict=True)
    factors = np.ones((len(entry.concepts), 1))
    for group, share in zip(trained.tree.groups, shares, strict=True):
        if entry.eased:  # or else the user chose the cut-off
            # Only a concept that stands for its whole branch is likelier for it.
            tops = ([c for c in branch if trained.tree.parents[c] not in branch] for branch in group)
            heads = [each[0] for each in tops if len(each) == 1]
            factors[heads] = np.interp(share, COVERING, (1, COVERING_CUTOFF))
    combination = structs.replace(entry.combination, nones=list(nones))
    return structs.replace(entry, combination=combination, cutoffs=(entry.cutoffs * factors).tolist())


def none_odds(seen: np.ndarray, tagged: np.ndarray) -> tuple[float, float]:
    """Their posterior mode, and the share of images that then have a member.

    `seen` is the chance of a member in each image's pixels, and `tagged` is whether its tags name one.
    """
    present = expit(logit(seen.astype(float).clip(1e-6, 1 - 1e-6)) - NONES[:, None])
    chance = present * (tagged.sum() / present.sum(axis=1, keepdims=True)).clip(1e-9, 0.999)
    likelihood = np.log(np.where(tagged, chance, 1 - chance)).sum(axis=1)
    best = np.argmax(likelihood - (NONES / DEVIATION) ** 2 / 2)
    return float(NONES[best]), float(np.maximum(present[best], tagged).mean())
