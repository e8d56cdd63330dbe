"""Checks an installed napari-treecut: napari finds it, and its widget segments.

Run it outside the checkout, with the installation's Python and a display.
"""

import sys
import time
from pathlib import Path

from npe2 import PluginManifest
from npe2.manifest.utils import import_python_name

manifest = PluginManifest.from_distribution("napari-treecut")
heavy = {"numba", "scipy", "skimage", "dask"} & set(sys.modules)
assert not heavy, f"discovery imported {heavy}"
for command in manifest.contributions.commands:
    import_python_name(command.python_name)

import napari  # noqa: E402
from qtpy.QtWidgets import QApplication  # noqa: E402
from skimage.data import coins  # noqa: E402

import napari_treecut as tc  # noqa: E402

assert Path(tc.__file__).is_relative_to(sys.prefix), tc.__file__
viewer = napari.Viewer(show=False)
image = viewer.add_image(coins())
form = viewer.window.add_plugin_dock_widget("napari-treecut", "TS-MRF/K")[1]
start = time.monotonic()
form.run_button.native.click()
while len(viewer.layers) < 2:
    assert time.monotonic() - start < 300, "no result after five minutes"
    QApplication.processEvents()
    time.sleep(0.02)
labels = viewer.layers[-1].data
assert labels.shape == image.data.shape
assert labels.max() >= 2
print(f"{labels.max()} classes, {time.monotonic() - start:.0f} s after the first click")
viewer.close()
