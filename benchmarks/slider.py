"""How long a step of the inspector's slider takes, in a real viewer.

    python benchmarks/slider.py [--size 4096]      (under xvfb-run with no display)

"Layer" runs from the slider's move until the layer's data and colours are the new
cut's. "Dock" is the redrawing of the tree, dendrogram and plot that follows. The canvas
is kept from drawing, since that times the graphics driver.
"""

import argparse
import time

import napari
import numpy as np
from harness import print_table
from qtpy.QtWidgets import QApplication

import napari_treecut as tc
from napari_treecut.gui.result.layer import add_result
from napari_treecut.samples import paper_scene


def steps(inspector, result, counts):
    """Milliseconds for the layer and for the dock, at each count."""
    times = []
    for count in counts:
        start = time.perf_counter()
        inspector.counts.moved.emit(count)
        shown = time.perf_counter()
        QApplication.processEvents()
        inspector.repaint()
        times.append((shown - start, time.perf_counter() - shown))
    if not np.array_equal(result.layer.data, result.segmentation.labels):
        raise SystemExit("The layer does not show the cut.")
    if result.segmentation.n_classes != counts[-1]:
        raise SystemExit("The cut did not move.")
    return 1000 * np.array(times)


def rows(size):
    tile = paper_scene(0, min(size, 1024))[0]
    image = np.pad(tile, [(0, size - len(tile))] * 2 + [(0, 0)], "symmetric")

    viewer = napari.Viewer()
    _, inspector = viewer.window.add_plugin_dock_widget(
        "napari-treecut", "Tree inspector"
    )
    viewer.window._qt_viewer.canvas.native.setUpdatesEnabled(False)
    for name, method in (("TS-MRF/K", tc.tsmrf_k), ("Tcut", tc.tcut)):
        viewer.layers.clear()
        result = add_result(viewer, method(image, channel_axis=-1))
        while inspector.plot.chart is None:
            QApplication.processEvents()
            time.sleep(0.01)
        most = result.segmentation.max_classes
        for first in (1, most - 19) if most > 100 else (1,):
            counts = range(first, min(first + 20, most + 1))
            # The jump to the first count is no step.
            steps(inspector, result, [first])
            layer, dock = steps(inspector, result, [*counts[1:], *counts[-2::-1]]).T
            span = f"{counts[0]}–{counts[-1]}"
            yield name, span, np.median(layer), layer.max(), np.median(dock)
    viewer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=4096)
    size = parser.parse_args().size
    header = ["result", "counts", "layer, median", "layer, worst", "dock, median"]
    print_table(f"A step of the slider on {size}², in ms", header, rows(size))
