"""Plain histology images (PNG, JPEG or TIFF) and their masks."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor

from prognosa.imaging.problems import unusable
from prognosa.imaging.structures import ABSENT_VALUE, ASK, tumour_in
from prognosa.support.errors import InputError, listing, require

MOST_PIXELS = 8192 * 8192
ENDINGS = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
FORMATS = ("PNG", "JPEG", "TIFF")
ANY_IMAGE = "a slide that OpenSlide reads, a PNG, JPEG or TIFF image of whole numbers, or embeddings"


def _too_large(path: Path) -> InputError:
    return unusable(
        path,
        f" has over {MOST_PIXELS:,} pixels, the limit for a plain image. Save it as a whole slide, "
        "for example with: vips tiffsave IN OUT.tif --tile --pyramid",
    )


@contextmanager
def _opened(path: Path, wanted: str = ANY_IMAGE) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise _too_large(path)
            yield image
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except InputError:
        raise
    except Image.UnidentifiedImageError:
        raise unusable(path, f" is not {wanted}. Convert it.") from None
    except (OSError, SyntaxError, ValueError):
        raise unusable(path, " is damaged or cut short. Copy it again.") from None


def on_white(image: Image.Image) -> Image.Image:
    """RGB, with whatever is transparent shown as glass."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def check_tile(path: Path) -> None:
    """By its header, unless that is one which Pillow does not know."""
    try:
        with _opened(path):
            pass
    except InputError:
        read_tile(path)


def read_tile(path: str | Path) -> np.ndarray:
    """(rows, columns, 3) of 8-bit RGB."""
    try:
        with _opened(Path(path)) as image:
            return np.asarray(on_white(image))
    except InputError:
        # Pillow lacks some of TIFF's compressions, such as JPEG 2000 and WebP.
        stored, _ = _tiff_values(Path(path)) or (np.empty(0), None)
        if stored.dtype != np.uint8 or stored.shape[2:] != (3,):
            raise
        return stored


def _tiff_values(
    path: Path, size: tuple[int, ...] | None = None, structure: str | None = None
) -> tuple[np.ndarray, tuple[int, ...]] | None:
    """The stored values as (rows, columns, samples), and the file's own shape; None if it is no TIFF.

    With `size`, a larger mask is sampled down to about that, a tile or strip at a time.
    """
    tifffile = require("tifffile", extra="imaging")
    with path.open("rb") as file:
        if file.read(2) not in (b"II", b"MM"):
            return None
    try:
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            planes, _, rows, columns, samples = page.shaped
            if size is None and rows * columns > MOST_PIXELS:
                raise _too_large(path)
            if page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG):
                raise unusable(
                    path, " is compressed as JPEG, which blurs a mask. Save it with deflate or LZW."
                )
            named_alpha = samples * planes not in (2, 4) or any(page.extrasamples)
            if (layers := tiff.series[0].size // (rows * columns)) > samples * planes or not named_alpha:
                raise unusable(path, f" has {layers} pages or channels. Save the tumour's alone, as a mask.")
            step = 1 if size is None else -(-max(rows, columns) // max(size))
            labels = np.zeros((-(-rows // step), -(-columns // step), planes, samples), dtype=page.dtype)
            for tile, (plane, _, top, left, _), _ in page.segments(maxworkers=1, buffersize=2**22):
                if tile is not None:
                    part = tile[0, -top % step :: step, -left % step :: step]
                    place = labels[-(-top // step) :, -(-left // step) :, plane][: len(part), : part.shape[1]]
                    place[...] = part[: len(place), : place.shape[1]]
            labels = labels.reshape(*labels.shape[:2], -1)
            if page.photometric == tifffile.PHOTOMETRIC.PALETTE and (palette := page.colormap) is not None:
                palette = (palette.T >> 8 * (palette.max() > 255)).astype(np.uint8)
                labels = _of_palette(labels, palette[labels[..., 0].astype(np.intp)], structure)
            return labels, (rows, columns)
    except InputError:
        raise
    except (ValueError, IndexError, RuntimeError, struct.error):
        raise unusable(path, " is damaged or cut short. Copy it again.") from None


def _png_labels(path: Path, structure: str | None) -> np.ndarray:
    with _opened(path, "a mask in PNG or TIFF") as image:
        if image.format == "JPEG":
            raise unusable(path, " is a JPEG, which blurs a mask's values. Save masks as PNG.")
        stored = np.atleast_3d(np.asarray(image))
        return (
            _of_palette(stored, np.asarray(image.convert("RGBA")), structure) if image.mode == "P" else stored
        )


def _of_palette(indices: np.ndarray, colours: np.ndarray, structure: str | None) -> np.ndarray:
    """The indices are the labels, unless a program that shrinks files has moved the background from 0."""
    background = ~colours[..., :3].any(axis=2) | (colours[..., 3:] == 0).any(axis=2)
    # An inverting table, as in ImageJ, changes only how the values are shown.
    if (colours[..., 0] == 255 - indices[..., 0]).all():
        background = indices[..., 0] == 0
    elif not background.any() and (white := (colours[..., :3] == 255).all(axis=2)).mean() > 0.5:
        background = white
    moved = background.any() and not background.all() and indices[background].all()
    return (
        colours if _colour(structure) is not None or (moved and not (structure or "").isdigit()) else indices
    )


def _colour(structure: str | None) -> tuple[int, ...] | None:
    try:
        return ImageColor.getrgb(structure or "")[:3]
    except ValueError:
        return None


def _tumour_of(labels: np.ndarray, structure: str | None, path: Path) -> np.ndarray:
    """Black or transparent is background. Each other grey or colour is a class, named as in HTML."""
    if labels.shape[2] in (2, 4):
        labels, alpha = labels[..., :-1], labels[..., -1:]
        if not alpha.all() and alpha.any():
            labels = labels * (alpha > 0) if labels[alpha[..., 0] > 0].any() else alpha
    wanted = _colour(structure)
    if wanted is not None and labels.shape[2] == 1 and labels.dtype in (bool, np.uint8):
        labels = (labels * np.uint8(255) if labels.dtype == bool else labels).repeat(3, axis=2)
    if labels.shape[2] == 1 or (wanted is None and (labels == labels[..., :1]).all()):
        return tumour_in(labels[..., 0], structure, path)
    if labels.shape[2] != 3 or labels.dtype != np.uint8:
        raise unusable(path, f" has {labels.shape[2]} channels of {labels.dtype}. Save the mask with one.")
    codes = labels @ np.array([2**16, 2**8, 1], dtype=np.int32)
    held = np.unique(codes[codes > 0])
    shown = listing(f"#{code:06x}" for code in held)
    if wanted is not None:
        if not (found := (labels == wanted).all(axis=2)).any() and held.size:
            raise unusable(path, f' has no colour "{structure}", only {shown}.', ASK, kind=ABSENT_VALUE)
        return found
    if len(held) > 1:
        raise unusable(path, f" holds several colours besides black: {shown}.", ASK)
    return tumour_in(labels.max(axis=2), structure, path)


def read_plane_mask(
    path: Path, structure: str | None, size: tuple[int, ...] | None = None
) -> tuple[np.ndarray, tuple[int, ...]]:
    """The tumour, and the file's own shape. A TIFF larger than `size` comes back at about that size."""
    labels, shape = _tiff_values(path, size, structure) or (
        stored := _png_labels(path, structure),
        stored.shape[:2],
    )
    return _tumour_of(labels, structure, path), shape


def read_tile_mask(path: str | Path, shape: tuple[int, ...], structure: str | None = None) -> np.ndarray:
    """The tumour in an image of this (rows, columns)."""
    mask, _ = read_plane_mask(Path(path), structure)
    if mask.shape != shape[:2]:
        raise unusable(
            Path(path),
            f" is a mask of {mask.shape[1]} x {mask.shape[0]} pixels, but its image is "
            f"{shape[1]} x {shape[0]}. Check that they belong together.",
        )
    return mask
