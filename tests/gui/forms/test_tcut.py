import numpy as np
import pytest

import napari_treecut as tc

windowless = pytest.mark.parametrize("viewer", ["windowless"], indirect=True)


@windowless
def test_grouping_gives_so_many_classes(viewer, dock, run, scene):
    viewer.add_image(scene[0])
    form = dock("Tcut")
    form.group.value, form.classes.value = True, 3
    expected = tc.tcut(scene[0], channel_axis=-1).group(3)
    np.testing.assert_array_equal(run(form).data, expected.labels)
    assert form.bar.message.startswith("3 classes")


@pytest.mark.parametrize("preset", ["best", "paper"])
@windowless
def test_superpixel_layers_lie_on_the_image(viewer, dock, wait, scene, preset):
    image = viewer.add_image(scene[0], scale=(2, 2), translate=(7, 1))
    form = dock("Tcut")
    form.fields["preset"].value = preset
    form.superpixels_button.native.click()
    wait(form.bar)
    assert len(viewer.layers) > 2, form.bar.message
    for layer in viewer.layers[1:]:
        np.testing.assert_array_equal(layer.extent.world, image.extent.world)
        assert layer.data.min() > 0
