"""Whole slides, read a window at a time and addressed in microns."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from prognosa.imaging.problems import unusable
from prognosa.imaging.resampling import resize
from prognosa.imaging.tiles import on_white, read_plane_mask
from prognosa.imaging.tissue import ink_in, stained, tinted_glass
from prognosa.support.errors import InputError, require
from prognosa.support.notes import Phrase, option, private
from prognosa.support.progress import track

MOST_SIDE = 400_000
OVERVIEW_SIDE = 2048
READ_SIDE = 2048
# A resolution outside this range is a default for print, such as 72 dots an inch.
PLAUSIBLE_MICRONS = (0.05, 10.0)
MICRONS_PER_UNIT = {"centimeter": 10_000, "inch": 25_400}
OME_MICRONS = r'<Pixels(?![^>]*PhysicalSize{0}Unit="(?![µμu]m"))[^>]* PhysicalSize{0}="(\d*\.?\d+)"'
SCALE_OPTION = option("microns_per_pixel")


def _recorded_scale(properties: Any, axis: str = "X") -> float | None:
    ome = re.search(OME_MICRONS.format(axis), properties.get("tiff.ImageDescription", ""))
    found = [properties.get(f"openslide.mpp-{axis.lower()}"), ome and ome[1]]
    resolution = float(properties.get(f"tiff.{axis}Resolution") or 0)
    if resolution > 0:
        found.append(MICRONS_PER_UNIT.get(properties.get("tiff.ResolutionUnit"), 0) / resolution)
    return next(
        (
            float(each)
            for each in found
            if each and PLAUSIBLE_MICRONS[0] <= float(each) <= PLAUSIBLE_MICRONS[1]
        ),
        None,
    )


@dataclass(frozen=True)
class Slide:
    """Places are (row, column) in pixels of the finest level. A `supplied` scale is the user's."""

    handle: Any
    microns_per_pixel: float
    supplied: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.handle.dimensions[::-1]

    def read(self, top: int, left: int, side: int, pixels: int) -> np.ndarray:
        """A square of the slide, scaled to `pixels` a side. Beyond the slide's edge is glass."""
        level = self.handle.get_best_level_for_downsample(1.01 * side / pixels)
        stored = max(1, round(side / self.handle.level_downsamples[level]))
        region = on_white(self.handle.read_region((int(left), int(top)), level, (stored, stored)))
        return np.asarray(
            region.resize(
                (pixels, pixels), Image.Resampling.BOX if stored > pixels else Image.Resampling.BILINEAR
            )
        )

    @property
    def reduction(self) -> int:
        """Slide pixels to one pixel of the overview."""
        return math.ceil(max(self.shape) / OVERVIEW_SIDE)

    @cached_property
    def overview(self) -> np.ndarray:
        level = self.handle.get_best_level_for_downsample(1.01 * self.reduction)
        pixels = max(
            1, min(READ_SIDE, int(READ_SIDE * self.handle.level_downsamples[level] / self.reduction))
        )
        overview = np.empty((*(math.ceil(size / self.reduction) for size in self.shape), 3), dtype=np.uint8)
        starts = [
            (row, column)
            for row in range(0, len(overview), pixels)
            for column in range(0, overview.shape[1], pixels)
        ]
        for row, column in track(starts, "Finding tissue"):
            part = overview[row : row + pixels, column : column + pixels]
            square = self.read(row * self.reduction, column * self.reduction, pixels * self.reduction, pixels)
            part[...] = square[: len(part), : part.shape[1]]
        return overview

    @cached_property
    def ink(self) -> np.ndarray:
        return ink_in(self.overview, self.reduction * self.microns_per_pixel)

    @cached_property
    def tissue(self) -> np.ndarray:
        return stained(self.overview) & ~self.ink & ~tinted_glass(self.overview)

    def share(self, marked: np.ndarray, side: int) -> np.ndarray:
        """How much of each square in a grid of this side is marked in an overview."""
        for axis, size in enumerate(self.shape):
            starts = np.arange(0, size, side) // self.reduction
            counts = np.maximum(np.diff(starts, append=starts[-1] + side // self.reduction), 1)
            marked = np.add.reduceat(marked, starts, axis=axis, dtype=float) / np.expand_dims(
                counts, 1 - axis
            )
        return marked


def is_slide(path: Path) -> bool:
    """A plain image may be stored in tiles too: it is told by having one small level and no scale."""
    openslide = require("openslide", extra="imaging")
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor != "generic-tiff":
        return vendor is not None
    with _opened(path) as handle:
        return (
            handle.level_count > 1
            or max(handle.dimensions) > READ_SIDE
            or bool(_recorded_scale(handle.properties))
        )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    openslide = require("openslide", extra="imaging")
    try:
        with openslide.OpenSlide(path) as handle:
            yield handle
    except openslide.OpenSlideError as error:
        if "unsupported" in str(error).lower():
            raise unusable(
                path,
                " is stored in a way that OpenSlide does not support",
                private(f" ({error})"),
                ". Convert it, for example with: vips tiffsave IN OUT.tif --tile --pyramid",
            ) from None
        raise unusable(path, " is damaged or cut short. Copy it again.") from None


@contextmanager
def open_slide(
    path: Path, microns_per_pixel: float | None = None, asked_as: Phrase = SCALE_OPTION
) -> Iterator[Slide]:
    """`microns_per_pixel` is used only if the slide does not record its own. `asked_as` is how to give it."""
    with _opened(path) as handle:
        if max(handle.dimensions) > MOST_SIDE:
            raise unusable(
                path, f" is {max(handle.dimensions):,} pixels long, and the limit is {MOST_SIDE:,}."
            )
        recorded = _recorded_scale(handle.properties)
        if recorded and abs((_recorded_scale(handle.properties, "Y") or recorded) / recorded - 1) > 0.05:
            raise unusable(path, " has pixels that are not square. Resample it, or correct its scale.")
        scale = recorded or microns_per_pixel
        if scale is None:
            raise unusable(
                path, " does not record its microns per pixel. Give the scanner's value as ", asked_as, "."
            )
        check_scale(scale)
        yield Slide(handle, scale, supplied=recorded is None)


def check_scale(microns_per_pixel: float) -> None:
    low, high = PLAUSIBLE_MICRONS
    if not low <= microns_per_pixel <= high:
        raise InputError(
            f"Microns per pixel is {microns_per_pixel:g}; it must be from {low:g} to {high:g}. "
            "A 20x scan is about 0.5, and a 40x scan about 0.25."
        )


def read_slide_mask(
    path: Path, shape: tuple[int, ...], overview: tuple[int, ...], structure: str | None
) -> np.ndarray:
    """On the grid of an overview, from a picture of the whole slide at any scale."""
    mask, (rows, columns) = read_plane_mask(path, structure, overview)
    if abs(rows - columns * shape[0] / shape[1]) > 2 + 0.005 * rows:
        raise unusable(
            path,
            f" is a mask of {columns} x {rows} pixels, which is not the shape of its slide, "
            f"{shape[1]} x {shape[0]}. Export the mask of the whole slide.",
        )
    if structure is None and not mask.all() and mask[[0, -1]].all() and mask[:, [0, -1]].all():
        raise unusable(
            path,
            " marks the whole rim of its slide, as if the tumour were drawn in black on white. If so, give "
            'black as the "structure"; if not, give the value or colour of the tumour.',
        )
    return resize(mask, overview, above=0.5)
