"""Macenko's stain normalisation: one correction for each slide, to a fixed reference."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from prognosa.imaging.problems import unusable
from prognosa.support.errors import require
from prognosa.support.notes import Note

# As in torchstain: the brightness of glass, and the least optical density that counts as stain.
GLASS = 240
LEAST_DENSITY = 0.15
SAMPLED_PIXELS = 2**18
FEWEST_PIXELS = 100
ONE_STAIN = "Two stains cannot be told apart in this image, so its colours are not normalised."


def stain_correction(
    tiles: list[np.ndarray], path: Path, notes: list[str]
) -> Callable[[np.ndarray], np.ndarray]:
    """Estimated from some of a slide's tiles. A tile on its own may hold too little of either stain."""
    normaliser = require("torchstain", extra="imaging").normalizers.MacenkoNormalizer
    reference, slide = normaliser(backend="numpy"), normaliser(backend="numpy")
    pixels = np.concatenate([tile.reshape(-1, 3) for tile in tiles])
    pixels = pixels[:: -(-len(pixels) // SAMPLED_PIXELS)]
    enough = (pixels < GLASS * np.exp(-LEAST_DENSITY) - 1).all(axis=1).sum() >= FEWEST_PIXELS
    if not enough:
        raise unusable(
            path, " shows too little stain for its colours to be normalised. Check that it is H&E."
        )
    slide.fit(pixels[None])
    if np.linalg.cond(slide.HERef) > 100 or slide.maxCRef.min() <= 0:
        notes.append(Note(ONE_STAIN, caution=ONE_STAIN))
        return np.asarray
    mixing = (reference.HERef * reference.maxCRef / slide.maxCRef) @ np.linalg.pinv(slide.HERef)

    def corrected(tile: np.ndarray) -> np.ndarray:
        logs = np.log((tile.astype(np.float32) + 1) / GLASS)
        return (GLASS * np.exp(logs @ mixing.T.astype(np.float32))).clip(0, 255).astype(np.uint8)

    return corrected
