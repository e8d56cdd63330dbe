import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile

import napari_treecut as tc
from napari_treecut.io import reading
from napari_treecut.io.reading import read_labels

TRUTH = np.random.default_rng(0).integers(0, 4, (20, 30)).astype(np.uint8)
COLOURS = np.array([(0, 0, 0), (0, 0, 200), (0, 200, 0), (200, 0, 0)], np.uint8)


def test_a_palette_png_gives_its_indices(tmp_path):
    picture = PIL.Image.fromarray(TRUTH)
    picture.putpalette(COLOURS[[0, 3, 2, 1]].tobytes())
    picture.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_labels(tmp_path / "a.png"), TRUTH)


@pytest.mark.parametrize(
    "pixels",
    [
        COLOURS[TRUTH],
        np.dstack([COLOURS[TRUTH] + 9, np.where(TRUTH, 255, 0)]).astype(np.uint8),
        np.dstack([TRUTH] * 3),
    ],
    ids=["black background", "clear background", "greys"],
)
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_each_colour_is_a_label(tmp_path, pixels, name):
    PIL.Image.fromarray(pixels).save(tmp_path / name)
    np.testing.assert_array_equal(read_labels(tmp_path / name), TRUTH)


@pytest.mark.parametrize("mask", [TRUTH > 1, (TRUTH > 1) * np.uint8(255)])
def test_a_mask_is_zero_and_one_other_integer(tmp_path, mask):
    PIL.Image.fromarray(mask).save(tmp_path / "a.png")
    expected = mask.astype(np.uint8)
    np.testing.assert_array_equal(
        read_labels(tmp_path / "a.png"), expected, strict=True
    )


@pytest.mark.parametrize("missing", [np.nan, -9999])
@pytest.mark.parametrize("lazy_bytes", [100, 1 << 20])
def test_floats_become_integers_and_nodata_zero(
    save_map, monkeypatch, missing, lazy_bytes
):
    monkeypatch.setattr(reading, "LAZY_BYTES", lazy_bytes)
    pixels = np.where(TRUTH, TRUTH.astype(np.float32), missing)
    labels = read_labels(save_map("a.tif", pixels, nodata=missing))
    assert labels.dtype.kind in "iu"
    np.testing.assert_array_equal(labels[...], TRUTH)


def test_a_short_stack_is_not_taken_for_colour(tmp_path):
    stack = np.stack([TRUTH, TRUTH[::-1], TRUTH[:, ::-1], TRUTH])
    for planes in (3, 4):
        # As tifffile saves any array of three or four planes, unless told otherwise.
        options = {"photometric": "rgb", "planarconfig": "separate"}
        tifffile.imwrite(tmp_path / "a.tif", stack[:planes], **options)
        np.testing.assert_array_equal(read_labels(tmp_path / "a.tif"), stack[:planes])


def test_a_probability_map_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", TRUTH / 3)
    with pytest.raises(ValueError, match=r"a\.tif: it holds fractions"):
        read_labels(tmp_path / "a.tif")


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_jpeg_gives_a_mask_or_nothing(tmp_path, mode):
    distance = np.hypot(*np.ogrid[-30:30, -40:40])
    mask = np.uint8(255) * (distance < 21)
    PIL.Image.fromarray(mask).convert(mode).save(tmp_path / "mask.JPG")
    np.testing.assert_array_equal(read_labels(tmp_path / "mask.JPG"), mask)
    for step in (1, 60):
        rings = (distance // 11 * step).astype(np.uint8)
        PIL.Image.fromarray(rings).convert(mode).save(tmp_path / "rings.jpg")
        with pytest.raises(ValueError, match="blurs labels"):
            read_labels(tmp_path / "rings.jpg")


@pytest.mark.parametrize(("dtype", "missing"), [("u1", 255), ("f4", np.nan)])
@pytest.mark.parametrize("lazy_bytes", [100, 1 << 20])
def test_nodata_is_not_scored_as_a_masks_background(
    save_map, monkeypatch, dtype, missing, lazy_bytes
):
    monkeypatch.setattr(reading, "LAZY_BYTES", lazy_bytes)
    pixels = np.where(TRUTH == 3, missing, TRUTH > 0).astype(dtype)
    truth = read_labels(save_map("a.tif", pixels, nodata=missing))
    scores = tc.evaluate(TRUTH > 0, truth)
    assert (scores.accuracy, scores.scored_fraction) == (1, np.mean(TRUTH < 3))
    inside = np.isin(TRUTH, (1, 2))
    np.testing.assert_array_equal(tc.tsmrf_k(TRUTH, mask=truth).labels > 0, inside)
    steered = tc.tsmrf_k(TRUTH, scribbles=truth)
    assert [record.number for record in steered.classes] == [1]


def test_black_strokes_on_a_clear_ground_are_a_mask(tmp_path):
    for drawn in (TRUTH > 1, TRUTH >= 0):
        pixels = np.dstack([0 * TRUTH] * 3 + [drawn * np.uint8(255)])
        PIL.Image.fromarray(pixels).save(tmp_path / "a.png")
        assert read_labels(tmp_path / "a.png").sum() == drawn.sum() % drawn.size


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.tif", "a.bmp"])
@pytest.mark.parametrize(
    "palette", [COLOURS[::-1], np.uint8([[255] * 3, [0] * 3])], ids=["colours", "mask"]
)
def test_a_palette_whose_black_is_not_first_is_read_as_its_rgb_copy(
    tmp_path, name, palette
):
    picture = PIL.Image.fromarray(TRUTH % len(palette))
    picture.putpalette(palette.tobytes())
    picture.save(tmp_path / name)
    picture.convert("RGB").save(tmp_path / "copy.png")
    labels = read_labels(tmp_path / name)
    np.testing.assert_array_equal(labels, read_labels(tmp_path / "copy.png"))
    np.testing.assert_array_equal(labels == 0, TRUTH % len(palette) == len(palette) - 1)


def test_only_a_used_black_or_clear_entry_is_a_palettes_ground(tmp_path):
    picture = PIL.Image.fromarray(TRUTH)
    picture.putpalette((COLOURS[::-1] + 9).tobytes() + bytes(3 * 252))
    picture.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_labels(tmp_path / "a.png"), TRUTH)
    picture.save(tmp_path / "a.png", transparency=2)
    np.testing.assert_array_equal(read_labels(tmp_path / "a.png") == 0, TRUTH == 2)


@pytest.mark.parametrize(
    "kind", ["webp", "jp2", "jpeg.tif", "webp.tif", "jpeg2000.tif", "map.tif"]
)
def test_any_lossy_file_gives_a_mask_or_nothing(tmp_path, save_map, kind):
    def saved(pixels, exact):
        path, codec = tmp_path / f"{exact}.{kind}", kind.removesuffix(".tif")
        options = {"lossless": exact, "level": 90}
        if codec in ("jp2", "jpeg2000"):
            options = {"reversible": exact, "level": 0 if exact else 45}
        if kind == "map.tif":
            bands = np.moveaxis(pixels, -1, 0)
            return save_map(path.name, bands, compress="lzw" if exact else "jpeg")
        if kind.endswith(".tif"):
            codec, options = (
                ("lzw", {}) if exact and codec == "jpeg" else (codec, options)
            )
            tifffile.imwrite(path, pixels, compression=codec, compressionargs=options)
        else:
            imagecodecs.imwrite(path, pixels, **options)
        return path

    rings = np.hypot(*np.ogrid[-32:32, -40:40]).astype(int) // 13
    np.testing.assert_array_equal(read_labels(saved(COLOURS[rings], True)), rings)
    with pytest.raises(ValueError, match="blurs labels"):
        read_labels(saved(COLOURS[rings], False))
    mask = np.uint8(255) * (rings < 2)
    np.testing.assert_array_equal(
        read_labels(saved(np.dstack([mask] * 3), False)), mask
    )
