"""The default recipe: the pixels, a concept's words, other keywords and the tag match, as a probability."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from cdk_dask.matching import ConceptTree
from cdk_dask.paper.svms.gather import gather_views
from cdk_dask.paper.svms.gram_blocks import gram_blocks
from cdk_dask.paper.svms.held_out import held_out_scores
from cdk_dask.paper.svms.score_tables import score_tables
from cdk_dask.paper.svms.state import draw_svm_folds
from cdk_dask.recipe.calibrate import Calibrate
from cdk_dask.recipe.embeddings import embedding_ridge
from cdk_dask.recipe.families import with_families
from cdk_dask.recipe.histograms import graded_svms, plain_pictures, weigh_views
from cdk_dask.recipe.keywords import keyword_models, save_keywords
from cdk_dask.recipe.text import score_texts, text_view
from cdk_dask.settings import Settings
from cdk_dask.training.labelling import Labelling, save_labels
from cdk_dask.training.steps import Course, Sizes, Step


def recipe(labelling: Labelling, settings: Settings, dry_run: bool = False) -> Callable[[Sizes], Course]:
    """The course for each size of task, from what the `labelling` holds. A `dry_run` reads no image."""
    text = None if labelling.given else text_view(labelling.source.views)
    if text is None or labelling.has_tags:
        labelling = labelling.required() if dry_run else with_families(labelling.required(), settings)
    return partial(_course, labelling.keeping(labelling.keyword_uses > 1), settings, text)


def _course(labelling: Labelling, settings: Settings, text: int | None, sizes: Sizes) -> Course:
    job, save_folds = labelling.start(settings, sizes), None
    words, tags, tree = text is not None, labelling.has_tags, ConceptTree(labelling.concepts)
    embeddings = tags and any(view.signed for view in job.views)
    histograms = tags and not all(view.signed for view in job.views)
    if histograms:
        job, save_folds = draw_svm_folds(labelling, settings, sizes)
        job = replace(job, view_terms=[term for term in job.view_terms if not job.views[term.view].signed])
    scores = {"visual": histograms, "embedding": embeddings, "text": words, "keywords": tags}
    calibrate = Calibrate([name for name, made in scores.items() if made], labelling.given, tree)
    steps = [  # each with what it needs
        (save_labels(labelling), True),
        (None if text is None else score_texts(text, labelling.concepts, labelling.source.regions), words),
        (save_keywords(labelling), tags),
        (embedding_ridge, embeddings),
        (save_folds, histograms),
        (gather_views, histograms),
        (weigh_views, histograms),
        (plain_pictures, histograms and not labelling.given),
        (keyword_models(labelling.given, with_text=words), tags),
        (gram_blocks, histograms),
        (graded_svms, histograms),
        (score_tables, histograms),
        (held_out_scores, histograms and job.folds > 1),  # one fold's solver gives leave-one-out scores
        (Step(calibrate.run, calibrate.costs), True),
    ]
    return job, [step for step, needed in steps if step and needed]
