"""``treecut demo``: napari with a sample, segmented."""

from typing import Any

import napari

PLUGIN = "napari-treecut"


def show() -> None:
    """Returns once the viewer is closed."""
    fill(napari.Viewer(title="napari-treecut demo"))
    napari.run()


def fill(viewer: Any) -> Any:
    """Open the sample and the docks, start a run, and return its form."""
    viewer.open_sample(PLUGIN, "micrograph")
    _, form = viewer.window.add_plugin_dock_widget(PLUGIN, "TS-MRF/K")
    viewer.window.add_plugin_dock_widget(PLUGIN, "Tree inspector")
    form.run()
    return form
