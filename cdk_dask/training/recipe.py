"""The default recipe: the pixels, a concept's words, other keywords and the tag match, as a probability."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from cdk_dask.settings import Settings
from cdk_dask.training.calibrate import calibrate
from cdk_dask.training.embedding_steps import embedding_ridge
from cdk_dask.training.gather import gather_views
from cdk_dask.training.graded_svms import graded_svms, plain_pictures, weigh_views
from cdk_dask.training.gram_blocks import gram_blocks
from cdk_dask.training.held_out import held_out_scores
from cdk_dask.training.keyword_models import keyword_models, save_keywords
from cdk_dask.training.labelling import Labelling, save_labels
from cdk_dask.training.score_tables import score_tables
from cdk_dask.training.sketches import with_families
from cdk_dask.training.steps import Course, Sizes
from cdk_dask.training.svm_training import draw_svm_folds
from cdk_dask.training.text_steps import score_texts, text_view


def recipe(labelling: Labelling, settings: Settings) -> Callable[[Sizes], Course]:
    """The course for each size of task, from what the `labelling` holds and the `settings`."""
    text = None if labelling.given else text_view(labelling.source.views)
    if text is None or labelling.has_tags:
        labelling = with_families(labelling.required(), settings)
    return partial(_course, labelling.keeping(labelling.keyword_uses > 1), settings, text)


def _course(labelling: Labelling, settings: Settings, text: int | None, sizes: Sizes) -> Course:
    job, steps = labelling.start(settings, sizes), [save_labels(labelling)]
    if text is not None:
        steps.append(score_texts(text, labelling.concepts))
    if not labelling.has_tags:
        return job, [*steps, calibrate(["text"], complete=False)]

    steps.append(save_keywords(labelling))
    keywords = keyword_models(labelling.given, with_text=text is not None)
    scores = ["text"] * (text is not None) + ["keywords"]
    if any(view.signed for view in job.views):
        scores, steps = ["embedding", *scores], [*steps, embedding_ridge]
    if all(view.signed for view in job.views):
        return job, [*steps, keywords, calibrate(scores, labelling.given)]

    job, save_folds = draw_svm_folds(labelling, settings, sizes)
    job = replace(job, view_terms=[term for term in job.view_terms if not job.views[term.view].signed])
    return job, [
        *steps,
        save_folds,
        gather_views,
        weigh_views,
        *[plain_pictures] * (not labelling.given),
        keywords,
        gram_blocks,
        graded_svms,
        score_tables,
        *[held_out_scores] * (job.folds > 1),  # with one fold, the solver gives leave-one-out scores
        calibrate(["visual", *scores], labelling.given),
    ]
