"""From one row of a histology manifest to embeddings of its tiles, and the tumour's extent."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prognosa.cohort.modality import ImageFile
from prognosa.imaging.embeddings import is_embeddings, read_embeddings
from prognosa.imaging.encoder import BATCH, TILE_PIXELS, TileEncoder
from prognosa.imaging.measurements import FEWEST_VOXELS, Values, shape_2d
from prognosa.imaging.previews import SIDE, overlay
from prognosa.imaging.problems import unusable
from prognosa.imaging.reading import Reading, StoredMask, finite
from prognosa.imaging.slides import OVERVIEW_SIDE, Slide, is_slide, open_slide, read_slide_mask
from prognosa.imaging.stains import stain_correction
from prognosa.imaging.tiles import read_tile, read_tile_mask
from prognosa.imaging.tissue import ink_in, stained
from prognosa.imaging.unet.segmenter import Segmenter
from prognosa.support.notes import Note, Phrase, option
from prognosa.support.progress import track

TILE_MICRONS = 112.0
MOST_TILES = 512
LEAST_TISSUE = 0.25
MOST_INK = 0.1
TILES_FOR_STAINS = 32
# Unlike area and length, these mean the same in images of any scale.
SCALE_FREE = ("irregularity", "elongation", "solidity")
SCALE_KEY = Phrase("microns_per_pixel under this modality in cohort.toml", page="the microns per pixel")
NO_TUMOUR = "No tumour is outlined on tissue, so tiles are taken from all the tissue."


@dataclass(frozen=True)
class Tiling:
    """How tiles are cut and encoded. Without an `encoder`, only precomputed embeddings can be read.

    With `in_tumour`, a mask or the segmenter's outline selects the tiles.
    """

    encoder: TileEncoder | None
    segmenter: Segmenter | None = None
    microns_per_pixel: float | None = None
    tile_microns: float = TILE_MICRONS
    in_tumour: bool = True
    normalise_stains: bool = False
    preview_side: int = SIDE

    def chosen(self, usable: np.ndarray, tumour: np.ndarray | None, notes: list[str]) -> np.ndarray:
        """Which tiles to read, given each one's share of tumour.

        Those that hold half as much as the fullest, so that a tumour smaller than a tile still has one.
        """
        if tumour is None or not self.in_tumour:
            return usable
        if not (most := tumour[usable].max()):
            notes.append(Note(NO_TUMOUR, caution=NO_TUMOUR))
        return usable & (tumour >= most / 2)

    def embed(
        self, tiles: np.ndarray, pixels_of: Callable[[np.ndarray], np.ndarray], path: Path, notes: list[str]
    ) -> np.ndarray:
        assert self.encoder is not None
        correct: Callable[[np.ndarray], np.ndarray] = np.asarray
        if self.normalise_stains:
            correct = stain_correction(
                list(map(pixels_of, tiles[:: -(-len(tiles) // TILES_FOR_STAINS)])), path, notes
            )
        batches = np.split(tiles, range(BATCH, len(tiles), BATCH))
        return np.concatenate(
            [
                self.encoder.embed([correct(pixels_of(tile)) for tile in batch])
                for batch in track(batches, "Encoding tiles")
            ]
        )


def tumour_extent(mask: np.ndarray, tissue: np.ndarray) -> Values:
    return {"tumour_share": int(mask.sum()) / int((mask | tissue).sum()) if tissue.any() else np.nan}


def _outline_values(mask: np.ndarray, tissue: np.ndarray) -> Values:
    shape = shape_2d(mask) if np.count_nonzero(mask) >= FEWEST_VOXELS else {}
    return tumour_extent(mask, tissue) | {name: shape.get(name, np.nan) for name in SCALE_FREE}


def _usable(tissue: np.ndarray, ink: np.ndarray, path: Path) -> np.ndarray:
    """Which tiles show tissue, from their shares of each. Inked ones count only if there are no others."""
    usable = tissue >= LEAST_TISSUE
    if not usable.any():
        raise unusable(
            "No tissue was found in ",
            path,
            ": it gave 0 tiles. Check that it shows stained tissue, in 8-bit colour.",
        )
    return clean if (clean := usable & (ink <= MOST_INK)).any() else usable


def _sample(chosen: np.ndarray) -> np.ndarray:
    """Positions of the chosen tiles, or of a fixed random sample of them."""
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(chosen))[:MOST_TILES])


def cut(pixels: np.ndarray, tile: np.ndarray) -> np.ndarray:
    top, left, height, width = tile
    return pixels[top : top + height, left : left + width]


def _shares(marked: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    return np.array([part.mean() if (part := cut(marked, tile)).size else 0.0 for tile in tiles])


def _read_plain(file: ImageFile, tiling: Tiling, notes: list[str]) -> Reading:
    pixels = read_tile(file.image)
    ink = ink_in(pixels)
    tissue = stained(pixels) & ~ink
    edges = [np.linspace(0, size, max(1, round(size / TILE_PIXELS)) + 1).astype(int) for size in tissue.shape]
    spans = itertools.product(*map(itertools.pairwise, edges))
    grid = np.array([(top, left, bottom - top, right - left) for (top, bottom), (left, right) in spans])
    usable = _usable(_shares(tissue, grid), _shares(ink, grid), file.image)
    mask = outlined = None
    if file.mask is not None:
        mask = read_tile_mask(file.mask, pixels.shape, file.structure)
    elif tiling.segmenter is not None:
        mask = tiling.segmenter.outline_tile(pixels).mask & ~ink
        outlined = StoredMask.of(mask)
    tiles = grid[_sample(tiling.chosen(usable, None if mask is None else _shares(mask, grid), notes))]
    return Reading(
        finite({} if mask is None else _outline_values(mask, tissue)),
        overlay(pixels, mask, side=tiling.preview_side),
        embeddings=tiling.embed(tiles, lambda tile: cut(pixels, tile), file.image, notes),
        tiles=tiles,
        outlined=outlined,
    )


def scale_notes(slide: Slide, segmenter: Segmenter | None) -> list[str]:
    notes = [
        f"The scale of {slide.microns_per_pixel:g} microns per pixel was supplied, not recorded."
    ] * slide.supplied
    if segmenter is not None and segmenter.plan.microns_per_pixel is None:
        notes.append(
            Note(
                "The segmenter does not know the scale of its training tiles, so it is run at "
                f"{segmenter.microns_per_pixel:g} microns per pixel. Give ",
                option("microns_per_pixel"),
                " to segment train.",
            )
        )
    return notes


def _outlined_tiles(
    slide: Slide, tiles: np.ndarray, segmenter: Segmenter, microns: float
) -> tuple[np.ndarray, Values]:
    """Each tile's share of tumour, and the extent that they suggest for the slide."""
    tumour, tissue = [], 0.0
    for top, left, side, _ in track(tiles, "Outlining tiles"):
        pixels = slide.read(top, left, side, round(microns / segmenter.microns_per_pixel))
        found = segmenter.outline_tile(pixels).mask
        tumour.append(found.mean())
        tissue += (found | stained(pixels)).mean()
    return np.array(tumour), {"tumour_share": sum(tumour) / (tissue or 1)}


def _read_slide(file: ImageFile, slide: Slide, tiling: Tiling, notes: list[str]) -> Reading:
    side = round(tiling.tile_microns / slide.microns_per_pixel)
    shares = slide.share(slide.tissue, side)
    usable = _usable(shares, slide.share(slide.ink, side), file.image)
    mask, values = None, {}
    if file.mask is not None:
        mask = read_slide_mask(file.mask, slide.shape, slide.tissue.shape, file.structure)
        usable, values = (
            tiling.chosen(usable, slide.share(mask, side), notes),
            _outline_values(mask, slide.tissue),
        )
    rows, columns = np.unravel_index(_sample(usable), shares.shape)
    tiles = np.column_stack([rows, columns, np.ones((len(rows), 2), int)]) * side
    segmenter = tiling.segmenter if mask is None else None
    if segmenter is not None:
        tumour, values = _outlined_tiles(slide, tiles, segmenter, tiling.tile_microns)
        tiles = tiles[tiling.chosen(np.ones(len(tiles), dtype=bool), tumour, notes)]
    if values:
        covered = slide.tissue | mask if mask is not None and tiling.in_tumour else slide.tissue
        tissue_mm2 = covered.sum() * (slide.reduction * slide.microns_per_pixel / 1000) ** 2
        values["tumour_area_mm2"] = values["tumour_share"] * tissue_mm2
    notes += scale_notes(slide, segmenter)
    return Reading(
        finite(values),
        overlay(slide.overview, slide.tissue if mask is None else mask, side=tiling.preview_side),
        embeddings=tiling.embed(
            tiles, lambda tile: slide.read(tile[0], tile[1], side, TILE_PIXELS), file.image, notes
        ),
        tiles=tiles,
    )


def _read_precomputed(file: ImageFile, tiling: Tiling, notes: list[str]) -> Reading:
    found = read_embeddings(file.image)
    values, tiles = found.values, found.tiles
    if file.mask is not None and tiling.in_tumour:
        if tiles is None or found.slide_shape is None:
            raise unusable(
                file.image,
                " does not record where its tiles lie and how large the slide is, as Trident's files do, so "
                "its mask cannot select them. Leave the mask out, or keep only the tumour's tiles in it.",
            )
        reduction = -(-max(found.slide_shape) // OVERVIEW_SIDE)
        overview = tuple(-(-size // reduction) for size in found.slide_shape)
        mask = read_slide_mask(file.mask, found.slide_shape, overview, file.structure)
        tumour = _shares(mask, np.maximum(tiles // reduction, [0, 0, 1, 1]))
        chosen = tiling.chosen(np.ones(len(tiles), dtype=bool), tumour, notes)
        values, tiles = values[chosen], tiles[chosen]
    return Reading({}, embeddings=values, tiles=tiles, encoder=found.encoder)


def read_histology(file: ImageFile, tiling: Tiling, notes: list[str]) -> Reading:
    if is_embeddings(file.image) != (tiling.encoder is None):
        wanted = (
            "precomputed embeddings (.h5)" if tiling.encoder is None else "images, which it encodes itself"
        )
        raise unusable(
            file.image, f" cannot be used: this modality reads {wanted}. Give all patients the same kind."
        )
    if tiling.encoder is None:
        return _read_precomputed(file, tiling, notes)
    if not is_slide(file.image):
        return _read_plain(file, tiling, notes)
    with open_slide(file.image, tiling.microns_per_pixel, SCALE_KEY) as slide:
        return _read_slide(file, slide, tiling, notes)


def tile_pixels(path: Path, tiles: np.ndarray) -> list[np.ndarray]:
    """The pictures behind rows of `Reading.tiles`."""
    if not is_slide(path):
        pixels = read_tile(path)
        return [cut(pixels, tile) for tile in tiles]
    with open_slide(path, microns_per_pixel=1.0) as slide:
        return [slide.read(top, left, side, TILE_PIXELS) for top, left, side, _ in tiles]
