"""From one row of a CT manifest to the tumour's measurements."""

from pathlib import Path

import numpy as np

from prognosa.cohort.modality import ImageFile
from prognosa.imaging.masks import marked_positions, read_mask
from prognosa.imaging.measurements import (
    measure_tumour,
    region_sizes,
    require_region,
    with_rim,
    without_specks,
)
from prognosa.imaging.previews import scan_preview
from prognosa.imaging.problems import unusable
from prognosa.imaging.reading import Reading, StoredMask, finite
from prognosa.imaging.resampling import resize, shape_at
from prognosa.imaging.scans import read_scan, shows_air
from prognosa.imaging.traits import like_an_organ, limits_from_windows, oddities, traits_of
from prognosa.imaging.unet.plan import Plan
from prognosa.imaging.unet.segmenter import Outline, Segmenter, assumed_point
from prognosa.imaging.volume import Volume, bounding_box
from prognosa.support.errors import InputError
from prognosa.support.notes import Note, Phrase

# Surface and spread of intensity depend on the voxel's size, so models measure every scan at this one.
COMMON_SPACING_MM = 2.0
FEWEST_COMMON_VOXELS = 32
REGION_SIDE = 16
# Functions of sphericity or volume alone, which would count one thing several times in a model.
REDUNDANT = (
    "voxel_volume_mm3",
    "compactness_1",
    "compactness_2",
    "spherical_disproportion",
    "asphericity",
    "sphericity",
)
LUNG_BELOW_HU = -500
MOST_GAP_MM = 5.0
LEAST_SHARE_IN_ONE_PIECE = 0.5
ASK_FOR_POINT = "Give a point in the tumour, a box around it, or a mask."
CHECK_POINT = (
    "Check the point or box (voxel means column, row, slice). Give a large tumour a box, or give a mask."
)
UNAIDED = "The scan has no point or box, and finding a lesion unaided is not validated. Check the outline."
CUT_BY_BOX = "Much of what looks like tumour lies outside the box and is left out. Check the box."
CUT_SHORT = "The outline reaches the edge of the view around the point, so its size may be wrong. Give a box."


def not_hounsfield(path: Path) -> InputError:
    return unusable(
        path,
        " is not in Hounsfield units, as the training scans were: it has no value near that of air, "
        "-1000. Export it without shifting or rescaling its values.",
    )


def objections(scan: Volume, outlined: Outline, marked: np.ndarray | None, plan: Plan) -> list[str]:
    """Why an outline that is not empty cannot be the tumour, if it cannot."""
    mask, found = outlined.mask, []
    traits = traits_of(scan.voxels, mask, scan.spacing)
    limits = plan.limits or limits_from_windows(plan.windows, plan.large_length)
    if outlined.unaided is not None:
        traits["unaided"] = outlined.unaided
    if marked is None:
        sizes = region_sizes(mask)[1]
        if sizes.max() < LEAST_SHARE_IN_ONE_PIECE * sizes.sum():
            found.append(f"it is in {len(sizes):,} pieces")
    elif len(marked) == 1:
        gap = np.linalg.norm(scan.position(np.argwhere(mask)) - marked, axis=1).min()
        if gap > max(MOST_GAP_MM, scan.spacing.max()) and not _encloses(mask, scan.index(marked[0])):
            found.append(f"it lies {gap:.0f} mm from the point")
        if outlined.cut_short and like_an_organ(traits, limits):
            found.append("it runs out of the view with little lung around it, as the heart or liver does")
    else:
        del traits["volume"], traits["length"]  # Whoever drew the box has said how large the tumour is.
    return oddities(traits, limits) + found


def _encloses(mask: np.ndarray, index: np.ndarray) -> bool:
    """Whether the outline lies on both sides of a voxel along some axis, as around a tumour's cavity."""
    at = index.round().astype(int).clip(0, np.array(mask.shape) - 1)
    lines = (mask[(*at[:axis], slice(None), *at[axis + 1 :])] for axis in range(3))
    return any(line[:place].any() and line[place:].any() for line, place in zip(lines, at, strict=True))


def outline(
    scan: Volume, file: ImageFile, segmenter: Segmenter, notes: list[str], unaided: bool = True
) -> Outline:
    """Refuses an outline that cannot be a tumour. Without `unaided`, a whole scan needs a point or a box."""
    plan = segmenter.plan
    if plan.windows[0][0] < LUNG_BELOW_HU and not shows_air(scan):
        raise not_hounsfield(file.image)
    marked = marked_positions(scan, file.point, file.box)
    if marked is None and assumed_point(plan, scan.shape, scan.spacing) is None:
        if plan.crop_length and not unaided:
            raise unusable(
                file.image,
                " is larger than the crops that the segmenter learned from, so it cannot tell which part is "
                f"the tumour. {ASK_FOR_POINT}",
            )
        notes.append(Note(UNAIDED, caution=UNAIDED))
    found = segmenter.outline_scan(scan, marked)
    if found.mask.any() and (reasons := objections(scan, found, marked, plan)):
        raise unusable(
            "What was outlined in ",
            file.image,
            f" cannot be a tumour like those that the segmenter learned from: {'; '.join(reasons)}. ",
            ASK_FOR_POINT if marked is None else CHECK_POINT,
        )
    if found.cut_short:
        caution = CUT_BY_BOX if file.box else CUT_SHORT
        notes.append(Note(caution, caution=caution))
    return found


def _region(voxels: np.ndarray, mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """(2, 16, 16, 16): intensities inside the outline, and the outline, in a cube that just holds it."""
    box = bounding_box(mask)
    voxels, mask = voxels[box], mask[box]
    shape = shape_at(mask.shape, spacing, (max(mask.shape * spacing) / REGION_SIDE,) * 3)
    layers = [resize(layer, shape) for layer in (mask * (voxels / 200).clip(-4, 2), mask)]
    padding = [((REGION_SIDE - size) // 2, (REGION_SIDE - size + 1) // 2) for size in shape]
    return np.pad(layers, [(0, 0), *padding]).astype(np.float16)


def _at_common_spacing(
    voxels: np.ndarray, mask: np.ndarray, spacing: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Only ever coarser, and not at all for a nodule that would be lost."""
    from scipy import ndimage

    shape = shape_at(mask.shape, spacing, np.maximum(spacing, COMMON_SPACING_MM))
    filled = resize(mask, shape)
    count = round(filled.sum(dtype=float))
    if shape == mask.shape or count < FEWEST_COMMON_VOXELS:
        return voxels, mask, spacing
    # The fullest voxels, as many as keep the volume: a threshold would shrink or swell a small tumour.
    fullness = filled + 0.01 * ndimage.gaussian_filter(filled, 1)
    coarse = fullness >= np.partition(fullness.ravel(), -count)[-count]
    return resize(voxels, shape), coarse, spacing * mask.shape / shape


def read_ct(file: ImageFile, segmenter: Segmenter | None, notes: list[str]) -> Reading:
    """The row's own mask is used if it has one."""
    if file.mask is None and segmenter is None:
        raise unusable(
            file.image,
            " has no mask, and there is no segmenter to outline it. Add a mask",
            Phrase(" to the manifest, or train with a segmenter named in cohort.toml.", page="."),
        )
    scan, outlined = read_scan(file.image), None
    if file.mask is not None:
        mask = read_mask(file.mask, scan, file.structure, notes)
    elif segmenter is not None:
        mask = outline(scan, file, segmenter, notes, unaided=False).mask
        if not mask.any():
            advice = CHECK_POINT if file.point or file.box else ASK_FOR_POINT
            raise unusable("The segmenter found no tumour in ", file.image, f". {advice}")
        outlined = StoredMask.of(mask, scan)
    require_region(mask)
    mask = without_specks(mask, notes)
    upright, region = scan.upright(), scan.holding(mask).upright().voxels
    box = with_rim(region, upright.spacing)
    tumour = upright.voxels[box], region[box], upright.spacing
    measured = measure_tumour(*_at_common_spacing(*tumour))
    return Reading(
        finite({name: value for name, value in measured.items() if name not in REDUNDANT}),
        preview=scan_preview(scan, mask),
        region=_region(*tumour),
        outlined=outlined,
        shows_air=shows_air(scan),
    )
