"""A trained U-Net: outlining an image on its own grid, and saving."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from prognosa.imaging.resampling import resize, shape_at
from prognosa.imaging.traits import unaided_limit
from prognosa.imaging.unet.plan import Example, Plan
from prognosa.imaging.volume import Region, Volume, bounding_box, check_size
from prognosa.support.errors import require
from prognosa.support.notes import Note
from prognosa.support.output import forcing
from prognosa.support.state import from_state, load_state, save_state, to_state

if TYPE_CHECKING:
    from prognosa.imaging.unet.passes import Refiner

FORMAT_VERSION = 2
# An image up to this much longer than the training crops is taken to be a crop too.
CROP_LEEWAY = 1.5
LEAST_SHARE_BOXED = 0.6
USUAL_MICRONS_PER_PIXEL = 0.5
SEEN_DIGITS = 12
TUMOURS_SEEN_UNAIDED = 20
SEEN_NOTE = Note(
    "The segmenter was trained on this image, so its outline is better than a new patient's would be.",
    kind="seen_by_segmenter",
)


@dataclass(frozen=True)
class Outline:
    """`cut_short` says that the mask reaches the edge of the view, or that a box cuts much off.

    `unaided` is the probability of tumour that the mask's likeliest tenth gets when no point is marked.
    """

    mask: np.ndarray
    passes: int
    cut_short: bool = False
    unaided: float | None = None


def main_lesion(probability: np.ndarray, plan: Plan, point: np.ndarray) -> np.ndarray:
    """Zero every blob but the one with most weight near the point."""
    from scipy import ndimage

    found = probability > 0.5
    if not found.any():
        return probability
    box = bounding_box(found)
    blobs, count = ndimage.label(found[box], np.ones((3, 3, 3)))
    if count > 1:
        offsets = np.ix_(
            *(np.arange(part.start, part.stop) - at for part, at in zip(box, point, strict=True))
        )
        weight = np.bincount(blobs.ravel(), (plan.nearness(offsets) ** 6).ravel())
        probability[box][(blobs > 0) & (blobs != 1 + weight[1:].argmax())] = 0
    return probability


def unaided_probability(refiner: Refiner, image: np.ndarray, mask: np.ndarray) -> float:
    """Told that a lesion is there, a network outlines even air. One pass that is not told shows that up."""
    return float(np.quantile(replace(refiner, most_passes=1).probabilities(image)[0][mask], 0.9))


def outline_array(
    refiner: Refiner, image: np.ndarray, spacing: np.ndarray, point: np.ndarray | None = None
) -> Outline:
    """Outline an upright CT or an RGB tile. `point` is an index in the lesion, which alone is kept."""
    plan, shape = refiner.plan, image.shape[: len(spacing)]
    working = shape_at(shape, spacing, plan.spacing)
    check_size(working, "At the segmenter's spacing, this image")
    if point is not None:
        point = (point + 0.5) * working / shape - 0.5
    image, unaided = image if working == shape else resize(image, working), None
    probability, passes = refiner.probabilities(image, point)
    if point is not None:
        probability = main_lesion(probability, plan, point)
        if "unaided" in (plan.limits or ()) and (found := probability > 0.5).any():
            unaided = unaided_probability(refiner, image, found)
    return Outline(resize(probability, shape, above=0.5), passes, unaided=unaided)


def assumed_point(plan: Plan, shape: tuple[int, ...], spacing: np.ndarray) -> np.ndarray | None:
    """The middle of the image, if it is a crop like those that the segmenter learned from."""
    if plan.crop_length is None or max(shape * spacing) > CROP_LEEWAY * plan.crop_length:
        return None
    return (np.array(shape) - 1) / 2


def lesion_point(plan: Plan, example: Example) -> np.ndarray | None:
    """The mark with which an example is scored. In a whole scan, it stands for the user's click."""
    if example.from_whole_scan and example.mask.any():
        return np.argwhere(example.mask).mean(axis=0)
    return assumed_point(plan, example.mask.shape, example.spacing)


def _region(scan: Volume, low: np.ndarray, high: np.ndarray) -> Region:
    starts, stops = np.ceil(low).clip(0, scan.shape), np.floor(high + 1).clip(0, scan.shape)
    return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))


def _cut_short(mask: np.ndarray, region: Region, shape: tuple[int, ...]) -> bool:
    """Whether a mask reaches a side of its region beyond which the scan goes on."""
    return bool(mask.any()) and any(
        (held.start == 0 and part.start > 0) or (part.start + held.stop == part.stop < size)
        for held, part, size in zip(bounding_box(mask), region, shape, strict=True)
    )


@dataclass(frozen=True)
class Segmenter:
    """A trained U-Net, from `train_segmenter` or `Segmenter.load`.

    Attributes
    ----------
    summary : dict
        Describes the training, and holds the scores on held-out patients.
    seen : tuple of str
        The start of each training image's digest.
    """

    plan: Plan
    weights: dict[str, np.ndarray]
    summary: dict[str, Any] = field(default_factory=dict)
    seen: tuple[str, ...] = ()
    device: str = "auto"

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto") -> Segmenter:
        """Open a folder written by `save` or `prognosa segment train`.

        Parameters
        ----------
        folder
            The segmenter's folder.
        device
            Where networks run: "auto", "cpu" or "cuda".

        Returns
        -------
        Segmenter
        """
        return from_state(cls, load_state(folder, "segmenter", FORMAT_VERSION) | {"device": device})

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write a folder that holds no pickle and no image.

        Parameters
        ----------
        folder
            Where to write it. An earlier segmenter there is replaced.
        force
            Also replace a segmenter.json that is edited, or is no segmenter's.
        """
        state = {
            "plan": to_state(self.plan),
            "summary": self.summary,
            "seen": self.seen,
            "weights": self.weights,
        }
        with forcing(force):
            save_state(folder, "segmenter", FORMAT_VERSION, state)

    def with_unaided_limit(self, examples: Sequence[Example]) -> Segmenter:
        """Learn from a few training tumours how well they are seen without a point."""
        plan, outlined = self.plan, [example for example in examples if example.mask.any()]
        if plan.limits is None:
            return self
        found = []
        for example in outlined[:: -(-len(outlined) // TUMOURS_SEEN_UNAIDED)]:
            image, mask = (plan.resample(array, example.spacing) for array in (example.image, example.mask))
            found.append(unaided_probability(self.refiner, image, mask >= mask.max() / 2))
        return replace(self, plan=replace(plan, limits=plan.limits | unaided_limit(found)))

    def has_seen(self, digest: str) -> bool:
        return digest[:SEEN_DIGITS] in self.seen

    @property
    def microns_per_pixel(self) -> float:
        """The scale at which whole slides are outlined."""
        return self.plan.microns_per_pixel or USUAL_MICRONS_PER_PIXEL

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "refiner"}

    @cached_property
    def refiner(self) -> Refiner:
        require("torch", extra="imaging")
        from prognosa.imaging.unet.network import trained_network
        from prognosa.imaging.unet.passes import Refiner
        from prognosa.imaging.weights import channels_last
        from prognosa.support.devices import choose_device, quickest_precision

        device = choose_device(self.device)
        network = trained_network(self.plan, self.weights).to(device, quickest_precision(device))
        return Refiner(channels_last(network), self.plan)

    def outline_tile(self, pixels: np.ndarray) -> Outline:
        return outline_array(self.refiner, pixels, np.ones(2))

    def outline_scan(self, scan: Volume, marked: np.ndarray | None = None) -> Outline:
        """The mask on the scan's own grid. `marked` holds positions: one point, or a box's two corners."""
        mask = np.zeros(scan.shape, dtype=bool)
        # Writing through an upright view undoes the reorientation.
        upright, canvas = scan.upright(), scan.holding(mask).upright().voxels
        spacing = upright.spacing
        if marked is None:
            point = assumed_point(self.plan, upright.shape, spacing)
            found = outline_array(self.refiner, upright.voxels, spacing, point)
            canvas[...] = found.mask
            return replace(found, mask=mask)
        indices = upright.index(marked)
        low, high, point = indices.min(axis=0), indices.max(axis=0), indices.mean(axis=0)
        # Further from the point than it has ever looked, the network runs on into liver and chest wall.
        reach = (self.plan.crop_length or 1.5 * self.plan.large_length) / 2 / spacing
        region = _region(upright, np.minimum(low - 4, point - reach), np.maximum(high + 4, point + reach))
        found = outline_array(
            self.refiner, upright.voxels[region], spacing, point - [part.start for part in region]
        )
        canvas[region] = found.mask
        if len(marked) == 1:
            return replace(found, mask=mask, cut_short=_cut_short(found.mask, region, upright.shape))
        # A box drawn on one slice says nothing of the others.
        margin = np.where(high - low < 0.5, np.inf, 0.5)
        box = _region(upright, low - margin, high + margin)
        boxed = canvas[box].copy()
        canvas[region] = False
        canvas[box] = boxed
        return replace(found, mask=mask, cut_short=bool(boxed.sum() < LEAST_SHARE_BOXED * found.mask.sum()))
