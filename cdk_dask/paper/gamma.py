"""Weighing the kernel's context terms by gamma, which is given or else set from the data."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import KERNEL_COLUMNS, spans
from cdk_dask.kernels.intersection import mirror
from cdk_dask.paper.svms.state import SvmTraining
from cdk_dask.settings import AUTO
from cdk_dask.training.steps import step

log = logging.getLogger("cdk_dask")
_SAMPLE = 512
# Gamma is a share, for each keyword of an image, of K0's variance over the first context term's.
# The labels come from the tags too: with few tags, the context learns little but the labels' own gaps.
_MAP_SHARE, _VIEW_SHARE = 0.007, 0.035
_KEYWORDS = 10  # what another graph counts as
_LEAST, _MOST = 1, 30


def _costs(job: SvmTraining) -> Iterator[Cost]:
    tasks = int(any(context.gamma == AUTO for context in job.contexts))
    yield Cost("gamma", tasks, {"kernels": 16 * _SAMPLE**2, "slabs": 12 * _SAMPLE * KERNEL_COLUMNS})


@step(_costs)
def weigh_context(cluster: Cluster, job: SvmTraining) -> SvmTraining:
    """One context's weights go into its terms, and its gamma into the settings that the model records."""
    auto = 1.0
    if any(context.gamma == AUTO for context in job.contexts):
        [auto] = cluster.run("gamma", _auto_gamma, [job], job.work)
        log.info("Runs %s: gamma auto is %g", "3 and 4" if job.map_terms else "5 and 6", auto)
    contexts = [each._replace(gamma=auto if each.gamma == AUTO else each.gamma) for each in job.contexts]
    powers, root = np.arange(job.settings.iterations + 1), 1 if job.map_terms else 0.5
    mix = [(float(gamma) ** (root * powers) * (powers <= most)).tolist() for gamma, most in contexts]
    job = replace(job, contexts=contexts)
    if len(contexts) > 1:
        return replace(job, mix=[np.eye(len(powers))[0].tolist(), *mix])
    return replace(
        job,
        view_terms=[replace(term, weight=term.weight * mix[0][term.power]) for term in job.view_terms],
        map_terms=[replace(term, weight=term.weight * mix[0][term.power]) for term in job.map_terms],
        settings=replace(job.settings, gamma=contexts[0].gamma),
    )


def _auto_gamma(job: SvmTraining) -> float:
    """To two digits, so that a user can give it again."""
    pool = job.members().pools[0]
    rows = np.random.default_rng([job.settings.seed, 6]).permutation(pool)[:_SAMPLE]
    kernels = np.zeros((2, len(rows), len(rows)), np.float32)
    for term in job.terms:
        for columns in spans(term.width, term.step) if term.power < 2 else ():
            term.add_square(kernels[term.power], job.support(term).take(rows, columns), columns)
    linked = np.flatnonzero(kernels[1].diagonal())
    if len(linked) < 3:
        return 1.0
    visual, context = (_variance(mirror(kernel)[np.ix_(linked, linked)]) for kernel in kernels)
    keywords = job.keyword_uses / job.linked if job.graphs == ("tags",) else _KEYWORDS
    gamma = (_MAP_SHARE if job.map_terms else _VIEW_SHARE) * keywords * visual / max(context, 1e-12)
    return float(f"{np.clip(gamma, _LEAST, _MOST):.2g}") if visual > 1e-4 else 1.0


def _variance(kernel: np.ndarray) -> float:
    """The images' variance apart from their mean direction, along which only the number of links varies."""
    sums = kernel.sum(axis=1, dtype=float)
    return float(kernel.trace(dtype=float) - sums @ sums / max(sums.sum(), 1e-30)) / len(kernel)
