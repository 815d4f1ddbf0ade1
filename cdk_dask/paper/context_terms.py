"""The kernel's context terms in runs 3 to 6, their weight gamma, and the reference images."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cdk_dask.cluster import Cluster
from cdk_dask.cluster.plan import Cost
from cdk_dask.collection.views import KERNEL_COLUMNS, spans
from cdk_dask.kernels.intersection import mirror
from cdk_dask.paper.linking import Linking
from cdk_dask.paper.svms.kernel_terms import ViewTerm
from cdk_dask.paper.svms.state import Context, MapTerm, SvmTraining
from cdk_dask.settings import AUTO
from cdk_dask.store import save, save_sparse
from cdk_dask.training.steps import step

log = logging.getLogger("cdk_dask")
_REFERENCES = 5000  # linked images that the model keeps, to lend their context to untagged ones
_SAMPLE = 512  # images on which the kernels' variances are compared
# Gamma is a share, for each keyword of an image, of K0's variance over the first context term's.
# The labels come from the tags too: with few tags, the context learns little but the labels' own gaps.
_MAP_SHARE, _VIEW_SHARE = 0.007, 0.035
_KEYWORDS = 10  # the keywords an image that another graph counts as
_LEAST, _MOST = 1, 30  # the range of the automatic gamma


def with_context(job: SvmTraining, linking: Linking, contexts: Sequence[Context]) -> SvmTraining:
    """The terms and the mix of heads stand at gamma 1, until `weigh_context` has weighed them."""
    settings, linked = job.settings, len(linking.linked)
    powers = range(1, settings.iterations + 1)
    job = replace(
        job,
        keywords=linking.receiving.shape[1],
        keyword_uses=linking.receiving.nnz,
        graphs=tuple(graph.kind for graph in linking.graphs),
        contexts=contexts,
        mix=np.tri(1 + len(contexts), 2 if len(contexts) == 1 else 1 + len(powers)).tolist(),
        linked=linked,
        references=min(max(settings.landmarks, _REFERENCES), linked),
    )
    if settings.run in (5, 6):
        mapped = [ViewTerm(t.view, power, t.width, t.weight) for t in job.view_terms for power in powers]
        return replace(job, view_terms=[*job.view_terms, *mapped])
    landmarks = min(settings.landmarks, linked)
    # If the landmarks are not all the images, random columns restore the kernel's diagonal.
    width = landmarks + (max(8, landmarks // 8) if landmarks < linked else 0)
    return replace(job, map_terms=[MapTerm(power, width, 1.0) for power in powers], landmarks=landmarks)


def save_graph(linking: Linking, job: SvmTraining) -> None:
    """With the references: a sample of the linked images, which `gather_views` copies into the model."""
    linking.save(job)
    rows = np.random.default_rng([job.settings.seed, 3]).permutation(linking.linked)[: job.references]
    save(job.scratch / "references", rows)
    save_sparse(job.data / "references" / "keywords", linking.receiving[rows])


def _gamma_costs(job: SvmTraining) -> Iterator[Cost]:
    tasks = int(any(context.gamma == AUTO for context in job.contexts))
    yield Cost("gamma", tasks, {"kernels": 16 * _SAMPLE**2, "slabs": 12 * _SAMPLE * KERNEL_COLUMNS})


@step(_gamma_costs)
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
    pool = np.sort(job.members().pools[0])
    rows = np.random.default_rng([job.settings.seed, 6]).permutation(pool)[:_SAMPLE]
    kernels = np.zeros((2, len(rows), len(rows)), np.float32)
    for term in job.terms:
        for columns in spans(term.width, KERNEL_COLUMNS) if term.power < 2 else ():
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
