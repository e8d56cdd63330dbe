"""One pass over an image: on the active dask cluster, or on this machine's threads."""

import sys
from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from contextlib import closing
from typing import Any, TypeVar

from napari_treecut.core.excerpt import Excerpt, Work
from napari_treecut.core.progress import Progress
from napari_treecut.core.raster import Raster
from napari_treecut.core.threads import thread_count, thread_map
from napari_treecut.core.tiles import Window

P = TypeVar("P")
R = TypeVar("R")

_LEAST_BATCH = 32


def active_client() -> Any:
    """The user's ``distributed.Client``, or ``None``."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None


def map_here(
    work: Callable[[P], R], places: Sequence[P], progress: Progress
) -> Generator[R, None, None]:
    """On this machine's threads. Once it is closed, none of them is at work."""
    with closing(thread_map(work, places)) as results:
        yield from progress.track(results, len(places))


def map_windows(
    work: Work[R], raster: Raster, windows: Sequence[Window], progress: Progress
) -> Generator[R, None, None]:
    """The result of ``work`` for each window, in any order."""
    if active_client() is None or not raster.is_lazy or len(windows) < 2:
        return map_here(lambda w: work(w, Excerpt.fetch(raster, w)), windows, progress)
    from napari_treecut.core.graphs import excerpt_graph

    return map_graph("survey", work, *excerpt_graph(raster, windows), progress)


def map_graph(
    verb: str,
    work: Callable[[P, Any], R],
    graph: Any,
    places: Mapping[Hashable, P],
    progress: Progress,
) -> Generator[R, None, None]:
    """``work`` on each place and the value of its key in a dask graph, in any order.

    Each value is dropped when ``work`` returns, and never travels between workers.
    Once the generator is closed, no call of ``work`` runs or begins.
    """
    from napari_treecut.core.graphs import FusedGraph

    fused = FusedGraph.of(graph, list(places))
    if (client := active_client()) is not None:
        from napari_treecut.core.remote import map_on_cluster

        yield from map_on_cluster(client, verb, work, fused, places, progress)
        return

    def run(key: Hashable) -> R:
        return work(places[key], fused.tasks[key](inputs))

    keys = list(places)
    # Neighbours may draw on the same chunks of a dask image: those are read together.
    size = len(keys) if fused.is_independent else max(_LEAST_BATCH, 4 * thread_count())
    for start in range(0, len(keys), size):
        batch = keys[start : start + size]
        inputs = fused.inputs(batch)
        share = progress.part(start / len(keys), (start + len(batch)) / len(keys))
        yield from map_here(run, batch, share)
        inputs.clear()
