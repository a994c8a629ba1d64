"""A tumour's place in a scan: a mask in any format, or a typed point or box."""

import itertools
import re
from pathlib import Path

import numpy as np

from prognosa.imaging.nifti import read_nifti
from prognosa.imaging.nrrd import read_nrrd_mask
from prognosa.imaging.problems import unusable
from prognosa.imaging.scans import is_nifti, is_volume_file, require_geometry
from prognosa.imaging.structures import tumour_in
from prognosa.imaging.volume import ROUNDING_VOXELS, Volume, bounding_box
from prognosa.support.errors import InputError

LEAST_SHARE_INSIDE = 0.5
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)"


def _on_same_grid(mask: Volume, scan: Volume, path: Path, notes: list[str]) -> bool:
    """A NIfTI file may give two positions. The sform counts, but ITK's viewers can draw by the qform."""
    grids = [grid for grid in (scan, scan.qform) if grid is not None]
    if any(map(mask.same_grid, grids)):
        return True
    if mask.qform is not None and any(map(mask.qform.same_grid, grids)):
        raise unusable(
            path,
            " has a qform and an sform that disagree, and only the qform fits its scan, so the mask may "
            "have been moved. Save it with the two alike, or with only the right one.",
        )
    # A script that saves an array with the identity for its affine has not placed it either.
    bare = mask.shape == scan.shape and not mask.origin.any() and (mask.spacing == 1).all()
    if bare or not mask.located:
        raise unusable(
            path,
            " gives no position, so the mask cannot be placed in its scan. Save it with the scan's geometry.",
        )
    if mask.qform is not None or scan.qform is not None:
        which = "scan" if mask.qform is None else "mask"
        notes.append(f"The {which}'s qform and sform disagree. The sform is used: check the outline.")
    return False


def onto(mask: Volume, scan: Volume, path: Path, notes: list[str]) -> np.ndarray:
    """The mask on the scan's grid, matched by position in the patient."""
    from scipy import ndimage

    if not mask.voxels.any():
        return np.zeros(scan.shape, dtype=bool)
    if _on_same_grid(require_geometry(mask, path), scan, path, notes):
        return mask.voxels
    placed = np.zeros(scan.shape, dtype=bool)
    lesion = mask.crop(bounding_box(mask.voxels))
    indices = np.argwhere(lesion.voxels)
    landing = scan.index(lesion.position(indices[:: max(1, len(indices) // 10_000)]))
    inside = np.all((landing >= -0.5) & (landing <= np.array(scan.shape) - 0.5), axis=1).mean()
    if inside < LEAST_SHARE_INSIDE:
        raise unusable(
            path,
            f" has a mask that lies outside its scan. The scan is {scan.describe()}; the mask is "
            f"{mask.describe()}. Check that they are of the same patient, and export both with their "
            "geometry.",
        )
    edges = np.array(list(itertools.product(*((-0.5, size - 0.5) for size in lesion.shape))))
    reach = scan.index(lesion.position(edges))
    starts, stops = (
        np.floor(reach.min(axis=0)).clip(0),
        np.minimum(np.ceil(reach.max(axis=0)) + 1, scan.shape),
    )
    region = tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))
    matrix, offset = np.linalg.solve(lesion.steps, scan.steps), lesion.index(scan.position(starts))
    ndimage.affine_transform(
        lesion.voxels.view(np.uint8),
        matrix,
        offset,
        output=placed.view(np.uint8)[region],
        order=0,
        mode="grid-constant",
    )
    if np.abs(landing - landing.round()).max() > ROUNDING_VOXELS or not np.allclose(
        np.sort(mask.spacing), np.sort(scan.spacing), rtol=1e-3
    ):
        notes.append("The mask is on another grid than its scan, and was resampled (nearest neighbour).")
    if inside < 1:
        notes.append(f"{1 - inside:.1%} of the mask lies outside its scan, and is left out.")
    return placed


def read_mask(
    path: str | Path, scan: Volume, structure: str | None = None, notes: list[str] | None = None
) -> np.ndarray:
    """The tumour, on the scan's grid. `structure` picks one of several values, contours or segments.

    What was done to make the mask fit is added to `notes`.
    """
    path, notes = Path(path), [] if notes is None else notes
    if not path.exists():
        raise unusable(path, " does not exist. Check the path.")
    if is_nifti(path):
        labels = read_nifti(path, labels=True)
        mask = labels.holding(tumour_in(labels.voxels, structure, path))
    elif is_volume_file(path):
        mask = read_nrrd_mask(path, structure, notes)
    else:
        from prognosa.imaging.dicom_masks import read_dicom_mask

        mask = read_dicom_mask(path, scan, structure, notes)
    return onto(mask, scan, path, notes)


def marked_positions(scan: Volume, point: str | None, box: str | None) -> np.ndarray | None:
    """Positions in the scan: one row for a point, two for a box's corners; None if neither is given.

    >>> marked_positions(Volume.aligned(np.zeros((9, 9, 9)), (2, 1, 1)), "voxel 1 2 3", None)
    array([[1., 2., 6.]])
    """
    middle = _positions(scan, "point", point, "120 88 40") if point else None
    corners = _positions(scan, "box", box, "100 70 30 140 106 50") if box else None
    if middle is not None and corners is not None:
        at, ends = scan.index(middle), scan.index(corners)
        if ((at < ends.min(axis=0) - 1) | (at > ends.max(axis=0) + 1)).any():
            raise InputError(f'The point "{point}" lies outside the box "{box}". Keep the one that is right.')
    return middle if corners is None else corners


def _positions(scan: Volume, what: str, text: str, example: str) -> np.ndarray:
    count = len(example.split())
    system, *numbers = re.split(r"[\s,;:()\[\]]+", text.strip(" \t)]").lower())
    if (
        system not in ("lps", "ras", "voxel")
        or len(numbers) != count
        or not all(re.fullmatch(NUMBER, n) for n in numbers)
    ):
        raise InputError(
            f'The {what} "{text}" is not understood. Write lps (millimetres, as in DICOM), ras (millimetres, '
            f"as in 3D Slicer) or voxel (column, row, slice, from 0), then {count} numbers: "
            f'"voxel {example}".'
        )
    values = np.array(numbers, dtype=float).reshape(-1, 3)
    positions = (
        scan.position(values[:, ::-1])
        if system == "voxel"
        else values * ([-1, -1, 1] if system == "ras" else 1)
    )
    middle = scan.index(positions.mean(axis=0))
    if np.any(middle < -0.5) or np.any(middle > np.array(scan.shape) - 0.5):
        raise InputError(f'The {what} "{text}" lies outside the scan, which is {scan.describe()} in LPS.')
    return positions
