"""Each training stage's tasks, memory and disk, projected from the shapes."""

from __future__ import annotations

from dataclasses import replace

from cdk_dask.cluster.plan import Step
from cdk_dask.collection.views import CHUNK_COLUMNS, CHUNK_ROWS, KERNEL_COLUMNS
from cdk_dask.kernels.lookups import KNOTS
from cdk_dask.model.channels import MAP
from cdk_dask.model.machines import scoring_memory
from cdk_dask.training import recipe
from cdk_dask.training.blocks import STRIP, batch_tasks
from cdk_dask.training.gather import gather_slabs
from cdk_dask.training.job import Job, Sizes
from cdk_dask.training.keywords import keyword_batches
from cdk_dask.training.landmarks import reference_slabs
from cdk_dask.training.narrowing import map_slabs
from cdk_dask.training.score_tables import table_slabs

_SUNDRY = 30 << 20  # chunk buffers, index lists and the like


def full_sizes(images: int) -> Sizes:
    """They depend on the data alone, so that results do not depend on the cluster while these fit."""
    rows = min(-(-images // (4 * 1024)) * 1024, 65_536)
    return Sizes(batch_extras=32_000, map_columns=64, scored_rows=rows)


def smaller(sizes: Sizes, stage: str) -> Sizes:
    """Sizes that ease this stage; the same ones if nothing more can be done."""
    if stage in ("Gram blocks", "SVMs"):
        return replace(sizes, batch_extras=max(sizes.batch_extras // 2, 2000))
    if stage in ("context sample", "gather"):
        return replace(sizes, map_columns=max(sizes.map_columns // 2, 8))
    if stage == "held-out scores":
        return replace(sizes, scored_rows=max(sizes.scored_rows // 2048 * 1024, 1024))
    return sizes


def project(job: Job) -> list[Step]:
    """Disk is an upper bound: histograms compress and the map narrows, and this counts them whole."""
    layout, images, context = job.layout, job.images, job.context
    machines, graph = job.heads * job.concepts, 40 * job.keyword_uses + 30 * images
    steps: list[Step] = []
    disk = 0

    def add(stage: str, tasks: int, memory: int, written: int) -> None:
        nonlocal disk
        disk += written
        if tasks:
            steps.append(Step(stage, tasks, memory + _SUNDRY, disk))

    row_bytes = sum(view.width * view.dtype.itemsize for view in job.views)
    if context:
        add(
            "references",
            len(reference_slabs(job)),
            4 * job.references * KERNEL_COLUMNS,
            job.references * row_bytes,
        )
    if context == "map":
        width, rows = job.source(MAP).shape[1], min(images, CHUNK_ROWS)
        add("landmark basis", 1, 40 * job.landmarks**2, 4 * job.landmarks**2)
        memory = 20 * rows * width + 4 * job.landmarks**2 + 8 * (rows + job.landmarks) * KERNEL_COLUMNS
        add("landmark map", -(-images // CHUNK_ROWS), memory, 4 * images * width)
    if job.approximate:
        add("context sample", len(map_slabs(job)), graph + job.slab(MAP) * 8 * (images + job.keywords), 0)
        add("context directions", 1, width * (32 * width + 24 * job.references), 4 * width * job.references)
        add("narrow map", -(-images // CHUNK_ROWS), 12 * width * (rows + width), 4 * images * width)
        disk -= 4 * images * width
    if job.settings.run is None:
        memory = graph + 60 * job.folds * (job.keywords + min(images, 50_000)) + 8 * job.folds * images
        add(
            "keyword models",
            len(keyword_batches(job)),
            memory,
            (2 * images + 4 * job.keywords) * job.concepts,
        )

    support = sum(layout.gathered * c.width * job.support(c).dtype.itemsize for c in job.channels)
    links = sum(4 * job.keywords * c.width for c in job.channels if c.power)
    memory = 4 * layout.gathered * job.columns
    if context:
        slab = job.slab(MAP) if context == "map" else CHUNK_COLUMNS
        memory = max(memory, graph + slab * (8 * images + 8 * job.keywords + 8 * layout.gathered))
    add("gather", len(gather_slabs(job)), memory, support + links)
    if job.settings.run is None and len(job.views) > 1:
        add("view weights", 1, 24 * (len(job.views) + 3) * min(layout.largest_pool, 1000) ** 2, 0)

    pool, fold = layout.largest_pool, layout.largest_pool + layout.most_extras
    extras = max(batch.extras for batch in layout.batches)
    share = 4 * job.heads * (pool**2 + fold * -(-extras // job.folds))
    if layout.whole:
        size = layout.gathered
        blocks, tasks = 4 * job.heads * size**2, -(-size // STRIP)
        memory, share = (
            size * (4 * (job.heads + 1) * STRIP + 12 * KERNEL_COLUMNS),
            share + 4 * size * (size + pool),
        )
    else:
        blocks = 4 * job.heads * (job.folds * pool**2 + fold * sum(batch.extras for batch in layout.batches))
        read = layout.pool_span.stop + max(batch.span.stop - batch.span.start for batch in layout.batches)
        memory = 4 * job.heads * max(extras * fold, job.folds * pool**2) + 8 * read * KERNEL_COLUMNS
        tasks = len(batch_tasks(job))
    add("Gram blocks", tasks, memory, blocks)
    solver = 8 * fold**2 + min(4 * fold**2, 200 << 20)
    add("SVMs", len(layout.batches) * job.folds, share + solver + 12 * images, 0)
    disk -= blocks - 4 * job.folds * pool**2 * job.keeps_pools

    duals = 24 * machines * job.folds * fold
    columns = (
        sum(c.width * (job.heads - c.head) for c in job.channels if c.source != MAP) if job.compact else 0
    )
    slab = 4 * job.columns * KNOTS * machines
    memory = duals + (3 * job.folds // 2 + 3) * slab * job.compact + layout.gathered * (4 * job.columns + 320)
    add("tables", len(table_slabs(job)), memory, (2 * job.folds + 4) * columns * KNOTS * job.concepts)
    disk -= support * job.compact

    rows = min(images, job.sizes.scored_rows)
    memory = (
        graph
        + 14 * rows * machines
        + scoring_memory(rows, layout.gathered * (not job.compact), job.heads, machines)
    )
    memory += 4 * job.keywords * CHUNK_COLUMNS * bool(context)
    if not job.deferred:
        add("held-out scores", -(-images // job.sizes.scored_rows), memory, 2 * images * machines)
    if job.settings.run is None:
        add("calibration", 1, 14 * min(images, recipe.CALIBRATION_IMAGES) * job.concepts + graph, 0)
    return steps
