"""Runs a function on each block of a label image: on threads, or on a cluster."""

import itertools
import time
import uuid
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.core.progress import Progress
from napari_treecut.core.threads import thread_count, thread_map
from napari_treecut.core.workers import active_client
from napari_treecut.io.lazy import Window, cut_on_grid, whole

R = TypeVar("R")

BLOCK_SIDE = 2048
# Blocks are taken column by column within bands this many rows high. Neighbours then
# follow each other soon, while the file's tiles that they share are still cached.
_BAND_ROWS = 4096
_TASKS_OF_ONE_CHUNK = 6
_LEAST_BATCH = 32
# A cluster is polled, so that a run can be cancelled while no worker delivers.
_POLL_SECONDS = 0.02


def for_each_block(
    labels: Any,
    work: Callable[[Window, Array], R],
    collect: Callable[[R], object],
    progress: Progress,
) -> None:
    """Call ``work`` where each block is computed, and ``collect`` here, in any order.

    ``labels`` is a numpy or a dask array. Each dask chunk is computed once, and
    dropped when ``work`` returns.
    """
    if isinstance(labels, np.ndarray):
        cell = (1,) * (labels.ndim - 2) + (BLOCK_SIDE,) * min(labels.ndim, 2)
        windows = [part for _, part in cut_on_grid(whole(labels.shape), cell)]
        results: Any = thread_map(lambda at: work(at, labels[at]), windows)
        total = len(windows)
    else:
        chunks, client = _chunks(labels), active_client()
        total = len(chunks)
        if client is None:
            results = _on_threads(labels, chunks, work)
        else:
            results = _on_cluster(labels, chunks, work, client, progress)
    progress(0)
    # Closed at once, so that no work goes on while a failed output is removed.
    with closing(results):
        for result in progress.track(results, total):
            collect(result)


Chunk = tuple[tuple[int, ...], Window]


def _chunks(labels: Any) -> list[Chunk]:
    sides = [
        enumerate(itertools.pairwise(itertools.accumulate(lengths, initial=0)))
        for lengths in labels.chunks
    ]
    chunks = [
        (tuple(i for i, _ in box), tuple(slice(*span) for _, span in box))
        for box in itertools.product(*sides)
        if all(start < stop for _, (start, stop) in box)
    ]
    # Wide chunks follow a file in strips, whose rows are best taken in turn.
    if labels.ndim > 1 and labels.chunksize[-1] <= 2 * labels.chunksize[-2]:
        chunks.sort(key=lambda c: (c[0][:-2], c[1][-2].start // _BAND_ROWS, c[0][-1]))
    return chunks


def _on_threads(
    labels: Any, chunks: list[Chunk], work: Callable[[Window, Array], R]
) -> Generator[R, None, None]:
    from dask import local, threaded
    from dask.optimization import cull

    graph = dict(labels.__dask_graph__())
    keys = [(labels.name, *index) for index, _ in chunks]
    windows = [window for _, window in chunks]

    def tasks_of(some: list[Any]) -> dict[Any, Any]:
        return dict(cull(graph, some)[0])

    def alone(i: int) -> R:
        block = local.get_sync(tasks_of([keys[i]]), keys[i])
        return work(windows[i], np.asarray(block))

    if len(tasks_of([keys[len(keys) // 2]])) <= _TASKS_OF_ONE_CHUNK:
        yield from thread_map(alone, range(len(keys)))
        return
    # Neighbours draw on the same chunks of a dask image, so they are computed together.
    size = max(_LEAST_BATCH, 4 * thread_count())
    for start in range(0, len(keys), size):
        batch = keys[start : start + size]
        blocks = threaded.get(tasks_of(batch), batch, num_workers=thread_count())
        pairs = zip(windows[start:], map(np.asarray, blocks), strict=False)
        yield from thread_map(lambda pair: work(*pair), pairs)


def _on_cluster(
    labels: Any,
    chunks: list[Chunk],
    work: Callable[[Window, Array], R],
    client: Any,
    progress: Progress,
) -> Generator[R, None, None]:
    from dask.array.optimization import optimize
    from dask.highlevelgraph import HighLevelGraph
    from distributed import as_completed

    name = f"write-{uuid.uuid4().hex}"
    tasks: dict[Any, Any] = {
        (name, *index): (partial(work, window), (labels.name, *index))
        for index, window in chunks
    }
    # Fused into one task, a chunk never travels between workers.
    graph = optimize(HighLevelGraph.from_collections(name, tasks, [labels]), [*tasks])
    # Only the queue holds the futures, so each result is freed once it is collected.
    pending = as_completed(client.get(graph, list(tasks), sync=False))
    try:
        while not pending.is_empty():
            if batch := pending.next_batch(block=False):
                yield from client.gather(batch)
            else:
                progress(1 - pending.count() / len(tasks))
                time.sleep(_POLL_SECONDS)
    finally:
        client.cancel(list(pending.futures))
