"""The paper's six runs. Each pair differs only in its cut-off."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cdk_dask.model.combination import Margin
from cdk_dask.settings import Settings
from cdk_dask.training.context_terms import linking, references, with_map, with_mapped_views
from cdk_dask.training.gather import gather_map, gather_views
from cdk_dask.training.gram_blocks import gram_blocks
from cdk_dask.training.held_out import held_out_scores
from cdk_dask.training.labelling import Labelling, save_labels
from cdk_dask.training.landmarks import keyword_weights, landmark_map
from cdk_dask.training.narrowing import narrow_map
from cdk_dask.training.score_tables import score_tables
from cdk_dask.training.steps import Course, Sizes
from cdk_dask.training.svm_training import draw_svm_folds
from cdk_dask.training.svms import hinge_svms


def paper_run(labelling: Labelling, settings: Settings, sizes: Sizes) -> Course:
    run = settings.run or 0
    has_context = run > 2 and settings.gamma and settings.iterations
    labelling = labelling.keeping(linking(labelling, settings) if has_context else np.empty(0, int))
    job, save_folds = draw_svm_folds(labelling, settings, sizes)
    job = replace(job, combination=Margin(), cutoffs=[(settings.run_cutoff,) * 2] * job.concepts)
    start = [save_labels(labelling), save_folds, gather_views]
    svms = [gram_blocks, hinge_svms, score_tables]
    if not job.keywords:  # runs 1 and 2, and any run where no two images share a keyword
        return job, [*start, *svms, held_out_scores]
    if run < 5:
        context = [references(labelling), landmark_map, narrow_map, gather_map]
        return with_map(job, labelling), [*start, *context, *svms, keyword_weights, held_out_scores]
    return with_mapped_views(job, labelling), [*start, references(labelling), *svms, held_out_scores]
