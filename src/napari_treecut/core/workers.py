"""One pass over a raster: on the active dask cluster, or on this machine's threads."""

import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, TypeVar

from napari_treecut.core.excerpt import Excerpt, Work
from napari_treecut.core.progress import Progress
from napari_treecut.core.raster import Raster
from napari_treecut.core.threads import thread_map
from napari_treecut.core.tiles import Window

R = TypeVar("R")

# Polled, so that a run can be cancelled while no worker delivers.
_POLL_SECONDS = 0.05


def active_client() -> Any:
    """The user's ``distributed.Client``, or ``None``."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None


def map_windows(
    work: Work[R], raster: Raster, windows: Sequence[Window], progress: Progress
) -> Iterator[R]:
    """The result of ``work`` for each window, in any order."""
    client = active_client()
    if client is not None and raster.is_lazy and len(windows) > 1:
        return _on_cluster(work, raster, windows, progress, client)
    return _on_threads(work, raster, windows, progress)


def _on_threads(
    work: Work[R], raster: Raster, windows: Sequence[Window], progress: Progress
) -> Iterator[R]:
    results: Any = thread_map(lambda w: work(w, Excerpt.fetch(raster, w)), windows)
    with closing(results):
        yield from progress.track(results, len(windows))


def _on_cluster(
    work: Work[R],
    raster: Raster,
    windows: Sequence[Window],
    progress: Progress,
    client: Any,
) -> Iterator[R]:
    from distributed import as_completed

    from napari_treecut.core.graphs import window_graph

    name = f"survey-{uuid.uuid4().hex}"
    keyed: dict[Any, Window] = {(name, i): w for i, w in enumerate(windows)}
    graph = window_graph(name, work, raster, keyed, margin=(0, 0, 0))
    waiting = as_completed(client.get(graph, list(keyed), sync=False))
    done = 0
    try:
        while done < len(windows):
            progress(done / len(windows))
            time.sleep(_POLL_SECONDS)
            ready = waiting.next_batch(block=False)
            yield from client.gather(ready)
            done += len(ready)
    finally:
        client.cancel(list(waiting.futures))
