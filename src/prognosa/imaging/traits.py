"""What a segmenter's training tumours looked like, and whether an outline can be another of them."""

import math
from collections.abc import Iterable

import numpy as np

from prognosa.imaging.measurements import surroundings, with_rim
from prognosa.imaging.volume import bounding_box

FAT_HU = (-190, -30)
# How each trait is worded, and how far beyond the training tumours' range it may lie: a factor, then a sum.
TRAITS = {
    "volume": ("its volume is {:,.0f} mL", 4.0, 0.0),
    "length": ("it is {:,.0f} mm long", 2.0, 0.0),
    "density": ("its median density is {:,.0f} HU", 1.0, 200.0),
    "fat": ("{:.0%} of it has the density of fat", 1.0, 0.25),
    "lung": ("{:.0%} of what surrounds it is lung", 3.0, 0.0),
}
WORDS = {name: words for name, (words, *_) in TRAITS.items()} | {
    "unaided": "with no point to lead it, the segmenter gives it a {:.0%} chance of being tumour"
}
MOST_UNAIDED_LIMIT = 0.3
LUNG_BESIDE_AN_ORGAN = 0.2
# A tumour may be smaller, leaner or more surrounded by lung than any in training.
ONLY_ABOVE, ONLY_BELOW = ("volume", "length", "fat"), ("lung",)
# However few the training tumours, no limit is stricter than these shares.
LEAST_FAT_LIMIT, MOST_LUNG_LIMIT = 0.6, 0.02

Limits = dict[str, tuple[float | None, float | None]]


def traits_of(voxels: np.ndarray, mask: np.ndarray, spacing: np.ndarray) -> dict[str, float]:
    box = with_rim(mask, spacing)
    voxels, mask = voxels[box], mask[box]
    inside, lung = voxels[mask], surroundings(voxels, mask, spacing)["rim_aerated_share"]
    return {
        "volume": len(inside) * spacing.prod() / 1000,
        "length": max([part.stop - part.start for part in bounding_box(mask)] * spacing),
        "density": float(np.median(inside)),
        # Fat is no island in the lung: there, the same density is tumour mixed with air.
        "fat": 0.0 if lung > 0.5 else np.mean((inside > FAT_HU[0]) & (inside < FAT_HU[1])),
        "lung": lung,
    }


def limits_of(tumours: Iterable[dict[str, float]]) -> Limits:
    """Rounded outwards from the training tumours, so that no limit is one patient's own value."""
    found, limits = list(tumours), Limits()
    for name, (_, factor, margin) in TRAITS.items():
        values = np.nan_to_num([each[name] for each in found])
        low, high = values.min() / factor - margin, values.max() * factor + margin
        high = max(high, LEAST_FAT_LIMIT) if name == "fat" else high
        low = min(low, MOST_LUNG_LIMIT) if name == "lung" else low
        limits[name] = (
            None if name in ONLY_ABOVE else float(f"{low:.2g}"),
            None if name in ONLY_BELOW else float(f"{high:.2g}"),
        )
    return limits


def unaided_limit(probabilities: list[float]) -> Limits:
    """Well under what nine training tumours in ten get, so a briefly trained segmenter refuses less."""
    return {"unaided": (round(min(float(np.quantile(probabilities, 0.1)) / 2, MOST_UNAIDED_LIMIT), 2), None)}


def limits_from_windows(windows: tuple[tuple[float, float], ...], large_length: float) -> Limits:
    """For segmenters of format 1, which kept only percentiles of their tumours' densities and lengths."""
    _, (thinnest, densest), (solid_from, _) = windows
    longest = 2.5 * large_length
    return {
        "volume": (None, math.pi / 6 * (0.6 * longest) ** 3 / 1000),
        "length": (None, longest),
        "density": (min(thinnest, solid_from - 200) - 100, densest + 100),
        "fat": (None, LEAST_FAT_LIMIT if densest > 0 else None),
        # Tumours whose outlines take in air lie in the lung.
        "lung": (MOST_LUNG_LIMIT if thinnest < -400 else None, None),
    }


def like_an_organ(traits: dict[str, float], limits: Limits) -> bool:
    """For an outline with no end in view. It says nothing unless the training tumours lie in the lung."""
    return limits["lung"][0] == MOST_LUNG_LIMIT and traits["lung"] < LUNG_BESIDE_AN_ORGAN


def oddities(traits: dict[str, float], limits: Limits) -> list[str]:
    return [
        WORDS[name].format(traits[name])
        for name, (low, high) in limits.items()
        if name in traits
        and ((low is not None and traits[name] < low) or (high is not None and traits[name] > high))
    ]
