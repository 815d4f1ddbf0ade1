"""The paper's six runs. Each pair differs only in its cut-off."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cdk_dask.paper.context_terms import save_graph, weigh_context, with_context
from cdk_dask.paper.graphs import Graph
from cdk_dask.paper.landmarks import keyword_weights, landmark_map, narrow_map
from cdk_dask.paper.linking import TAG_GRAPH, link
from cdk_dask.paper.svms.fitting import hinge_svms
from cdk_dask.paper.svms.gather import gather_map, gather_views
from cdk_dask.paper.svms.gram_blocks import gram_blocks
from cdk_dask.paper.svms.held_out import held_out_scores
from cdk_dask.paper.svms.score_tables import score_tables
from cdk_dask.paper.svms.state import Context, draw_svm_folds
from cdk_dask.settings import Settings
from cdk_dask.training.combination import Margin
from cdk_dask.training.labelling import Labelling, save_labels
from cdk_dask.training.steps import Course, Sizes, on_client


def paper_run(
    labelling: Labelling,
    settings: Settings,
    sizes: Sizes,
    graphs: Sequence[Graph] = TAG_GRAPH,
    contexts: Sequence[Context] = (),
) -> Course:
    """A sweep names several `contexts`, each of which gets a head. A training has that of its `settings`."""
    linking = link(labelling, settings, graphs if settings.has_context else [])
    labelling = linking.labelling
    # A row of `P X` grows with the image's links, and the kernel skips most bins between rows of unlike sums.
    order = linking.strengths() if settings.run in (5, 6) else None
    job, save_folds = draw_svm_folds(labelling, settings, sizes, order)
    job = replace(job, combination=Margin(), cutoffs=[(settings.run_cutoff,) * 2] * job.concepts)
    # No fold learns from an untagged image, so any of them can score one that another graph links.
    spare = np.where(linking.has_context, np.arange(job.images) % job.folds, -1).astype(np.int16)
    scored = replace(labelling, groups=np.where(labelling.groups < 0, spare, labelling.groups))
    start = [save_labels(scored), save_folds]
    svms = [gram_blocks, hinge_svms, score_tables]
    if not linking.receiving.nnz:  # runs 1 and 2, and any run where no two images share a keyword
        return job, [*start, gather_views, *svms, held_out_scores]
    job = with_context(job, linking, contexts or [Context(settings.gamma, settings.iterations)])
    start += [on_client("graph", partial(save_graph, linking)), gather_views]
    if not job.map_terms:
        return job, [*start, weigh_context, *svms, held_out_scores]
    mapping, for_new_images = [landmark_map, narrow_map, gather_map], [keyword_weights] * (job.heads == 2)
    return job, [*start, *mapping, weigh_context, *svms, *for_new_images, held_out_scores]
