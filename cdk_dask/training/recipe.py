"""The default recipe: the pixels, the other keywords and the tag match, calibrated into a probability."""

from __future__ import annotations

from cdk_dask.settings import Settings
from cdk_dask.training.calibrate import calibrate
from cdk_dask.training.gather import gather_views
from cdk_dask.training.graded_svms import graded_svms, weigh_views
from cdk_dask.training.gram_blocks import gram_blocks
from cdk_dask.training.held_out import held_out_scores
from cdk_dask.training.keyword_models import keyword_models, save_keywords
from cdk_dask.training.labelling import Labelling, save_labels
from cdk_dask.training.score_tables import score_tables
from cdk_dask.training.steps import Course, Sizes
from cdk_dask.training.svm_training import draw_svm_folds


def recipe(labelling: Labelling, settings: Settings, sizes: Sizes) -> Course:
    labelling = labelling.keeping(labelling.keyword_uses > 1)
    job, save_folds = draw_svm_folds(labelling, settings, sizes)
    return job, [
        save_labels(labelling),
        save_keywords(labelling),
        save_folds,
        gather_views,
        weigh_views,
        keyword_models(labelling.given),
        gram_blocks,
        graded_svms,
        score_tables,
        *[held_out_scores] * (job.folds > 1),  # with one fold, the solver gives leave-one-out scores
        calibrate(labelling.given),
    ]
