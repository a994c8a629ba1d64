"""Masks of tiles and slides as people save them, and pen marks."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import prognosa
from prognosa import InputError
from prognosa.imaging.tiles import read_tile, read_tile_mask
from prognosa.imaging.tissue import ink_in

ROWS, COLUMNS = np.ogrid[-256:256, -256:256]
RADIUS = np.hypot(ROWS, COLUMNS)
TUMOUR = np.broadcast_to((abs(ROWS + 0.5) < 40) & (abs(COLUMNS + 20.5) < 80), RADIUS.shape)


def slide(path, ink=None):
    pixels = np.where((RADIUS < 150)[..., None], [226, 160, 200], 242).astype(np.uint8)
    if ink is not None:
        pixels[(RADIUS > 180) & (RADIUS < 205)] = ink
    tifffile.imwrite(path, pixels, tile=(128, 128), resolution=(2500, 2500), resolutionunit="centimeter")


def measured(folder, mask):
    (folder / "m.csv").write_text(f"patient_id,image,mask\nA,slide.tif,{mask}\n")
    return prognosa.measure(folder / "m.csv").iloc[0]


@pytest.mark.parametrize(
    "ink", [(35, 130, 95), (30, 70, 170), (110, 150, 225), (200, 25, 35), (35, 40, 58), (245, 150, 30)]
)
def test_ink_is_not_tissue(tmp_path, ink):
    slide(tmp_path / "slide.tif", ink)
    Image.fromarray(TUMOUR).save(tmp_path / "mask.png")
    assert measured(tmp_path, "mask.png").tumour_share == TUMOUR.sum() / (RADIUS < 150).sum()


def test_real_tissue_is_not_ink(data):
    folders = (data / "imaging" / name / "images" for name in ("lc25000", "wsss4luad"))
    assert not any(ink_in(read_tile(path)).any() for each in folders for path in sorted(each.iterdir())[::12])


@pytest.mark.parametrize(
    ("mask", "options"),
    [
        *((TUMOUR.astype(np.uint8), {"tile": (128, 128), "compression": c}) for c in ("lzw", "zlib", "zstd")),
        (TUMOUR, {}),
        (TUMOUR.astype(np.int64), {"compression": "lzw"}),
        (TUMOUR[..., None] * np.uint8([255, 0, 0]), {"tile": (128, 128)}),
        (TUMOUR.repeat(3, 0).repeat(3, 1), {"tile": (256, 256)}),
    ],
)
def test_a_tiff_mask_measures_alike_however_it_is_stored(tmp_path, mask, options):
    slide(tmp_path / "slide.tif")
    tifffile.imwrite(tmp_path / "mask.tif", mask, **options)
    assert measured(tmp_path, "mask.tif").area_mm2 == pytest.approx(80 * 160 * 0.004**2)


@pytest.mark.parametrize("name", ["mask.png", "mask.tif"])
def test_colours_are_classes(tmp_path, name):
    colours = TUMOUR[..., None] * np.uint8([255, 0, 0])
    colours[:9] = [0, 255, 0]
    Image.fromarray(colours).save(path := tmp_path / name)
    for structure in ("red", "#FF0000"):
        assert np.array_equal(read_tile_mask(path, TUMOUR.shape, structure), TUMOUR)
    for structure, message in (
        (None, "several colours besides black: #00ff00, #ff0000"),
        ("blue", "no colour"),
    ):
        with pytest.raises(InputError, match=message):
            read_tile_mask(path, TUMOUR.shape, structure)


def test_the_background_is_whatever_is_black_or_transparent(tmp_path):
    reordered = Image.fromarray((~TUMOUR).astype(np.uint8))
    reordered.putpalette([255, 255, 255, 0, 0, 0])
    painted = np.where(TUMOUR[..., None], [255, 0, 0, 255], [255, 255, 255, 0]).astype(np.uint8)
    for image in (
        reordered,
        Image.fromarray(painted),
        Image.fromarray(TUMOUR[..., None] * np.uint8([0, 0, 0, 255])),
    ):
        image.save(tmp_path / "mask.png")
        assert np.array_equal(read_tile_mask(tmp_path / "mask.png", TUMOUR.shape), TUMOUR)


@pytest.mark.parametrize("compression", ["jpeg2000", "webp"])
def test_a_tiff_that_pillow_or_openslide_cannot_decode_is_not_called_damaged(tmp_path, compression):
    pixels = TUMOUR[..., None] * np.uint8([226, 160, 200])
    tifffile.imwrite(tmp_path / "tile.tif", pixels, compression=compression)
    assert np.array_equal(read_tile(tmp_path / "tile.tif"), pixels)
    tifffile.imwrite(tmp_path / "slide.tif", pixels, compression=compression, tile=(128, 128))
    with pytest.raises(InputError, match="OpenSlide does not support"):
        measured(tmp_path, "tile.tif")


@pytest.mark.parametrize("name", ["mask.png", "mask.tif"])
def test_a_palette_s_background_need_not_come_first(tmp_path, name):
    image = Image.fromarray(np.uint8(~TUMOUR))
    image.putpalette([255, 0, 0, 0, 0, 0])
    image.save(path := tmp_path / name)
    for structure in (None, "red", "0"):
        assert np.array_equal(read_tile_mask(path, TUMOUR.shape, structure), TUMOUR)
    image.putpalette([255, 0, 0, 255, 255, 255])
    image.save(path)
    with pytest.raises(InputError, match="several colours"):
        read_tile_mask(path, TUMOUR.shape)


@pytest.mark.parametrize("name", ["mask.png", "mask.tif"])
def test_a_palette_that_only_changes_the_display_changes_no_label(tmp_path, name):
    for values, palette in ((255, np.arange(255, -1, -1).repeat(3)), (1, [70, 0, 80, 255, 255, 255])):
        image = Image.fromarray(np.uint8(values * TUMOUR))
        image.putpalette(list(palette))
        image.save(tmp_path / name)
        assert np.array_equal(read_tile_mask(tmp_path / name, TUMOUR.shape), TUMOUR)


def test_black_on_white_is_not_read_as_all_but_the_tumour(tmp_path):
    slide(tmp_path / "slide.tif")
    Image.fromarray(np.uint8(255 * ~TUMOUR)).save(tmp_path / "mask.png")
    with pytest.raises(InputError, match="black on white"):
        measured(tmp_path, "mask.png")
    assert np.array_equal(read_tile_mask(tmp_path / "mask.png", TUMOUR.shape, "black"), TUMOUR)


@pytest.mark.parametrize(
    ("axis", "options"),
    [(0, {"imagej": True}), (0, {}), (2, {"photometric": "minisblack", "planarconfig": "contig"})],
)
def test_a_mask_with_a_layer_for_each_class_is_refused(tmp_path, axis, options):
    tifffile.imwrite(tmp_path / "mask.tif", np.stack([~TUMOUR, TUMOUR], axis).astype(np.uint8), **options)
    with pytest.raises(InputError, match="2 pages or channels"):
        read_tile_mask(tmp_path / "mask.tif", TUMOUR.shape)


def test_tinted_glass_is_not_tissue_and_an_ome_scale_is_read(tmp_path):
    pixels = np.where((RADIUS < 150)[..., None], [226, 160, 200], [240, 236, 222]).astype(np.uint8)
    Image.fromarray(TUMOUR).save(tmp_path / "mask.png")

    def with_height(microns):
        scale = {"PhysicalSizeX": 4, "PhysicalSizeY": microns}
        tifffile.imwrite(tmp_path / "slide.tif", pixels, tile=(128, 128), ome=True, metadata=scale)
        return measured(tmp_path, "mask.png")

    found = with_height(4)
    assert found.tumour_share == TUMOUR.sum() / (RADIUS < 150).sum()
    assert found.area_mm2 == pytest.approx(TUMOUR.sum() * 0.004**2)
    with pytest.raises(InputError, match="not square"):
        with_height(2)
