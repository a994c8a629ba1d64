"""What the training images decide: spacing, intensity windows and patch size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from prognosa.imaging.resampling import resize, shape_at
from prognosa.imaging.traits import Limits, limits_of, traits_of
from prognosa.imaging.volume import bounding_box
from prognosa.support.errors import InputError

ImageKind = Literal["ct", "histology"]

FILTERS = {3: (24, 48, 96), 2: (32, 64, 96, 128)}
LARGEST_PATCH_SIDE = {3: 32, 2: 128}
# Scans are made coarse enough that a patch is this many typical lesions wide, to show what is around one.
LESIONS_A_PATCH = 1.5
SAMPLED_VOXELS = 4096
# Lesions count as centred in their crops if this share of them covers the middle voxel.
CENTRED_SHARE = 0.85


@dataclass(frozen=True)
class Example:
    """An upright CT (slice, row, column) or an RGB tile (row, column, 3), with its mask and spacing."""

    image: np.ndarray
    mask: np.ndarray
    spacing: np.ndarray
    from_whole_scan: bool = False


@dataclass(frozen=True)
class Plan:
    """Lengths are in millimetres for CT and in pixels for histology; axes are in the array's order.

    The network sees three channels, scaled from `windows`: three views of the Hounsfield units, or
    red, green and blue. `crop_length` is set when every training lesion sits in the middle of a crop,
    and is the longest side of those crops. `mixing_kernel` is the kernel that first mixes the
    input, and each skip connection. An outline beyond `limits` is not taken for a tumour.
    """

    kind: ImageKind
    spacing: tuple[float, ...]
    patch: tuple[int, ...]
    windows: tuple[tuple[float, float], ...]
    filters: tuple[int, ...]
    typical_radius: float
    large_length: float
    crop_length: float | None = None
    microns_per_pixel: float | None = None
    mixing_kernel: int = 3
    guided: bool = False
    limits: Limits | None = None

    @property
    def dimensions(self) -> int:
        return len(self.spacing)

    @property
    def multiple(self) -> int:
        """The network halves each side once for each level, so sides must be multiples of this."""
        return 2 ** len(self.filters)

    def resample(self, array: np.ndarray, spacing: np.ndarray) -> np.ndarray:
        return resize(array, shape_at(array.shape, spacing, self.spacing))

    def channels(self, image: np.ndarray) -> np.ndarray:
        """(3, *space), from -1 to 1."""
        planes = image[None] if self.kind == "ct" else np.moveaxis(image, -1, 0)
        low, high = np.array(self.windows, dtype=np.float32).T.reshape(2, 3, *[1] * self.dimensions)
        return ((planes - (low + high) / 2) * (2 / (high - low))).clip(-1, 1)

    def nearness(self, offsets: Sequence[np.ndarray]) -> np.ndarray:
        """The channel that marks the lesion: 1 at the point, fading with each axis's offset in voxels."""
        squares = (
            np.square(offset * (step / self.typical_radius), dtype=np.float32)
            for offset, step in zip(offsets, self.spacing, strict=True)
        )
        return 1 / (1 + np.sqrt(sum(squares)))

    @property
    def input_channels(self) -> int:
        """Three of the image, the `marks`, and 2p - 1 of the previous pass (or 0)."""
        return 7 if self.guided else 5

    def marks(self, image: np.ndarray, point: np.ndarray) -> np.ndarray:
        """The channels that say where the lesion's middle is. Without a point they are 0.

        A `guided` network is also shown what lies opposite each voxel, and all around at its distance.
        If that is lung, the voxel is probably chest wall or a vessel, however much it looks like tumour.
        """
        axes = [np.arange(size) for size in image.shape]
        nearness = self.nearness(np.ix_(*(axis - at for axis, at in zip(axes, point, strict=True))))
        if not self.guided:
            return nearness[None]
        low, high = self.windows[1]
        solid = ((image.astype(np.float32) - low) * (2 / (high - low)) - 1).clip(-1, 1)
        opposite = solid
        for axis, at in enumerate(point):
            opposite = opposite.take(round(2 * at) - axes[axis], axis, mode="clip")
        shells = ((1 / nearness - 1) * (self.typical_radius / min(self.spacing))).astype(np.intp)
        around = np.bincount(shells.ravel(), solid.ravel()) / np.bincount(shells.ravel()).clip(1)
        return np.stack([3 * np.log(4 * nearness), opposite, 2 * around.astype(np.float32)[shells]])


def _sample(values: np.ndarray) -> np.ndarray:
    return values.flat[:: max(1, values.size // SAMPLED_VOXELS)]


def _ct_windows(examples: Sequence[Example]) -> tuple[tuple[float, float], ...]:
    """Everything in view, the lesions with their rims, and the lesions' solid tissue."""
    everything = np.concatenate([_sample(example.image) for example in examples])
    lesions = np.concatenate([_sample(example.image[example.mask]) for example in examples])
    ranges = [np.percentile(everything, [0.5, 99.5]), *np.percentile(lesions, [[3, 99.5], [25, 99]])]
    return tuple((float(low), float(max(high, low + 1))) for low, high in ranges)


def make_plan(kind: ImageKind, examples: Sequence[Example], microns_per_pixel: float | None = None) -> Plan:
    outlined = [example for example in examples if example.mask.any()]
    if not outlined:
        raise InputError("Every training mask is empty, so there is nothing to learn. Check the mask files.")
    dimensions = examples[0].mask.ndim
    # The finer quarter of the scans sets the spacing, so that thick slices do not blur the thin ones.
    spacing = np.percentile([example.spacing for example in examples], 25, axis=0)
    fields = np.array([np.array(example.mask.shape) * example.spacing for example in examples])
    lesions = np.array(
        [[part.stop - part.start for part in bounding_box(each.mask)] * each.spacing for each in outlined]
    )
    if kind == "ct":
        spacing = np.maximum(spacing, LESIONS_A_PATCH * np.median(lesions) / LARGEST_PATCH_SIDE[3])
    spacing, multiple = spacing.round(3), 2 ** len(FILTERS[dimensions])
    wanted = np.minimum(1.5 * np.percentile(lesions, 90, axis=0), np.median(fields, axis=0)) / spacing
    # With two slices at the deepest level, PyTorch's bfloat16 convolution gives wrong gradients on a CPU.
    patch = np.clip(np.ceil(wanted / multiple) * multiple, 3 * multiple, LARGEST_PATCH_SIDE[dimensions])
    centred = np.mean([example.mask[tuple(size // 2 for size in example.mask.shape)] for example in outlined])
    cropped = kind == "ct" and centred >= CENTRED_SHARE and not any(each.from_whole_scan for each in examples)
    return Plan(
        kind=kind,
        spacing=tuple(spacing.tolist()),
        patch=tuple(int(side) for side in patch),
        windows=_ct_windows(outlined) if kind == "ct" else ((0.0, 255.0),) * 3,
        filters=FILTERS[dimensions],
        typical_radius=float(np.median(lesions) / 2),
        large_length=float(np.percentile(lesions.max(axis=1), 95)),
        crop_length=float(fields.max()) if cropped else None,
        microns_per_pixel=microns_per_pixel,
        mixing_kernel=1 if kind == "ct" else 3,
        guided=kind == "ct",
        limits=limits_of(traits_of(e.image, e.mask, e.spacing) for e in outlined) if kind == "ct" else None,
    )
