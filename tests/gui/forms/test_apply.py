import numpy as np
import pytest

import napari_treecut as tc
from napari_treecut.gui.result.layer import add_result, result_of

windowless = pytest.mark.parametrize("viewer", ["windowless"], indirect=True)


def test_a_saved_model_gives_the_same_classes(viewer, dock, run, scene, tmp_path):
    fitted = tc.tsmrf_k(scene[0], channel_axis=-1, n_classes=3).rename(2, "water")
    fitted.save(tmp_path / "field.treecut")
    viewer.add_image(scene[0][::-1], name="other", translate=(3, 4))
    form = dock("Apply a model")
    form.run()
    assert "Pick a result" in form.bar.message
    form.file.value = tmp_path / "field.treecut"
    layer = run(form)
    assert (layer.name, list(layer.translate)) == ("other by field", [3, 4])
    assert np.mean(layer.data == fitted.labels[::-1]) > 0.99
    assert result_of(layer).segmentation.node(2).name == "water"


@windowless
def test_a_result_layer_is_a_model_with_its_edits(viewer, dock, run, wait, scene):
    fitted = tc.tsmrf_k(scene[0], channel_axis=-1, n_classes=3)
    add_result(viewer, fitted).edit(lambda seg: seg.merge(1, 2))
    viewer.add_image(scene[0][::-1])
    form = dock("Apply a model")
    assert set(np.unique(run(form).data)) == {1, 3}
    form.inputs.bands.value = [0]
    form.run()
    wait(form.bar)
    assert "3 channels" in form.bar.message
