"""Tumour outlines stored as DICOM: RTSTRUCT contours and SEG frames. Both are sections on parallel planes."""

import itertools
from collections import defaultdict
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np

from prognosa.imaging.dicom import (
    frames_of,
    is_dicom,
    parsing,
    read_dataset,
    require_parallel,
    series_files,
    stored_pixels,
)
from prognosa.imaging.problems import unusable
from prognosa.imaging.structures import Structure, choose_structure
from prognosa.imaging.volume import Volume, check_size

# Vertices of one contour may stray this far, in voxels, from a plane of the scan.
PLANE_TOLERANCE = 0.25
# Sections further apart than the thickest usual slice belong to separate lesions.
THICKEST_SLICE_MM = 7.5
# So do those this many times further apart than is usual in their outline.
LONGEST_SKIP = 1.6

Sections = dict[float, np.ndarray]
"""By height above a grid's origin, in millimetres."""


def _check_frame(frame: str | None, scan: Volume, path: Path) -> None:
    if frame and scan.frame and frame != scan.frame:
        raise unusable(
            path,
            " was drawn on another scan: its frame of reference differs from the image's. "
            "Pair it with the series that it was drawn on.",
        )


def _slabs(
    sections: Sections, stated: float | None, step: float, notes: list[str]
) -> tuple[float, np.ndarray]:
    """How thick a section is, and which gaps between sections are filled.

    It is what the file states, or else one slice. Only sections that continue each other can show otherwise.
    """
    heights = sorted(sections)
    gaps = np.diff(heights)
    joined = np.array([(sections[a] & sections[b]).any() for a, b in itertools.pairwise(heights)], bool)
    joined &= (gaps <= THICKEST_SLICE_MM) & (not stated)
    if not joined.any():
        return min([stated or step, *gaps]), joined
    usual = median_low(gaps[gaps <= THICKEST_SLICE_MM])
    joined &= gaps < LONGEST_SKIP * usual
    if joined.any() and usual > 1.5 * step:
        notes.append(
            f"The outline is drawn every {usual:.3g} mm, on slices {step:.3g} mm apart. "
            "The slices between take the nearest section."
        )
    return min(gaps[joined], default=min([step, *gaps])), joined


def _stacked(
    sections: Sections,
    origin: np.ndarray,
    steps: np.ndarray,
    stated: float | None,
    scan: Volume,
    notes: list[str],
) -> Volume:
    """Each section as a slab, sampled on the scan's slices. `steps` starts with the planes' unit normal."""
    heights, normal = np.array(sorted(sections)), steps[:, 0]
    rises = np.abs(normal @ scan.steps)
    across = int((rises / scan.spacing).argmax())
    step, level = rises[across], (scan.origin - origin) @ normal
    thickness, joined = _slabs(sections, stated, step, notes)
    if rises[across] < 0.9999 * scan.spacing[across]:
        step, level = thickness, heights[0]  # Oblique to the scan, so it keeps a grid of its own.
    lower, upper = heights - thickness / 2, heights + thickness / 2
    # Rounded positions must leave no crack between neighbours.
    touching = joined | (np.diff(heights) < 1.5 * thickness)
    lower[1:][touching] = upper[:-1][touching] = ((heights[1:] + heights[:-1]) / 2)[touching]
    starts, stops = (np.ceil((edge - level) / step - 0.02).astype(int) for edge in (lower, upper))
    shape = (max(stops[-1] - starts[0], 1), *sections[heights[0]].shape)
    check_size(shape, "The outline")
    mask = np.zeros(shape, dtype=bool)
    for height, start, stop in zip(heights, starts - starts[0], stops - starts[0], strict=True):
        mask[start:stop] = sections[height]
    return Volume(mask, origin + normal * (level + starts[0] * step), steps * [step, 1, 1])


def _combined(regions: list[np.ndarray], exclusive: bool) -> np.ndarray:
    """One plane's contours. Unless they are marked XOR, one inside another is a hole, and others unite."""
    if exclusive:
        return np.logical_xor.reduce(regions)
    regions = sorted({each.tobytes(): each for each in regions}.values(), key=np.count_nonzero, reverse=True)
    solids: dict[int, np.ndarray] = {}
    for at, region in enumerate(regions):
        around = next((other for other in reversed(range(at)) if not (region > regions[other]).any()), -1)
        if around in solids:
            solids[around] = solids[around] & ~region
        else:
            solids[at] = region
    return np.logical_or.reduce(list(solids.values()))


def _fill(contours: list[Any], stated: float | None, scan: Volume, path: Path, notes: list[str]) -> Volume:
    """Voxels whose centres lie inside the contours, on the scan's grid extended to hold them all."""
    from skimage.draw import polygon2mask

    outlines = [scan.index(np.array(each.ContourData, dtype=float).reshape(-1, 3)) for each in contours]
    spread = np.max([np.ptp(outline, axis=0) for outline in outlines], axis=0)
    across = int(spread.argmin())
    if spread[across] > PLANE_TOLERANCE:
        raise unusable(
            path, " has contours that do not lie in the scan's slices. Use the scan they were drawn on."
        )
    vertices, within = np.concatenate(outlines), [axis for axis in range(3) if axis != across]
    low, high = np.floor(vertices.min(axis=0)), np.ceil(vertices.max(axis=0))
    shape = tuple(int(size) for size in (high - low + 1)[within])
    check_size((*shape, len(contours)), path)
    planes, plane = defaultdict(list), -np.inf
    for outline in sorted((each - low for each in outlines), key=lambda each: each[:, across].mean()):
        # The contours of one plane may be rounded differently.
        plane = level if (level := outline[:, across].mean()) > plane + 0.1 else plane
        planes[round(plane, 1) * scan.spacing[across]].append(polygon2mask(shape, outline[:, within]))
    exclusive = any(each.ContourGeometricType == "CLOSEDPLANAR_XOR" for each in contours)
    sections = {height: _combined(regions, exclusive) for height, regions in planes.items()}
    steps = scan.steps[:, [across, *within]] / [scan.spacing[across], 1, 1]
    return _stacked(sections, scan.position(low), steps, stated, scan, notes)


def _read_rtstruct(
    dataset: Any, scan: Volume, structure: str | None, path: Path, notes: list[str]
) -> Volume | None:
    regions = dataset.StructureSetROISequence
    held = [Structure(str(each.get("ROIName") or ""), int(each.ROINumber)) for each in regions]
    region = regions[choose_structure(held, structure, path, notes)]
    _check_frame(region.get("ReferencedFrameOfReferenceUID"), scan, path)
    drawn = [
        each for each in dataset.get("ROIContourSequence", ()) if each.ReferencedROINumber == region.ROINumber
    ]
    contours = [
        contour
        for each in drawn
        for contour in each.get("ContourSequence", ())
        if contour.ContourGeometricType.startswith("CLOSED") and contour.get("ContourData")
    ]
    if not contours:
        return None
    source = drawn[0].get("SourcePixelPlanesCharacteristicsSequence") or [{}]
    stated = float(source[0].get("SpacingBetweenSlices") or contours[0].get("ContourSlabThickness") or 0)
    return _fill(contours, None if stated == scan.thickness else stated, scan, path, notes)


def _read_seg(
    dataset: Any, scan: Volume, structure: str | None, path: Path, notes: list[str]
) -> Volume | None:
    _check_frame(dataset.get("FrameOfReferenceUID"), scan, path)
    # A label map describes its background as segment 0.
    held = [
        Structure(
            str(each.get("SegmentLabel") or ""),
            int(each.SegmentNumber),
            str((each.get("SegmentedPropertyTypeCodeSequence") or [{}])[0].get("CodeMeaning") or ""),
        )
        for each in dataset.SegmentSequence
        if each.SegmentNumber
    ]
    number = held[choose_structure(held, structure, path, notes)].number
    kind = dataset.SegmentationType
    frames = [
        each for each in frames_of(path, dataset) if each.get("ReferencedSegmentNumber") in (number, None)
    ]
    if not frames:
        return None
    if any(each.get("ImagePositionPatient") is None for each in frames):
        raise unusable(
            path, " does not say where its frames lie in the patient. Export it again, or as NIfTI."
        )
    require_parallel(frames, path)
    first, least = frames[0], dataset.MaximumFractionalValue / 2 if kind == "FRACTIONAL" else 1
    grid = Volume(np.empty((0, 0, 0)), first.position, first.steps)
    # Frames may be cut to the segment, so each has its own corner.
    places = grid.index(np.array([each.position for each in frames]))
    corners = (places[:, 1:] - places[:, 1:].min(axis=0)).round().astype(int)
    shape = tuple((corners.max(axis=0) + np.array([dataset.Rows, dataset.Columns])).tolist())
    check_size((*shape, len(frames)), path)
    sections: Sections = defaultdict(lambda: np.zeros(shape, dtype=bool))
    decoded = stored_pixels(path, dataset, [each.index for each in frames])
    for height, (top, left), pixels in zip(places[:, 0].round(2), corners, decoded, strict=True):
        part = sections[height][top : top + dataset.Rows, left : left + dataset.Columns]
        part |= pixels == number if kind == "LABELMAP" else pixels >= least
    thickness = float(first.get("SliceThickness") or 0)
    spacing = abs(float(first.get("SpacingBetweenSlices") or 0))
    step = float(np.abs(first.steps[:, 0] @ scan.steps).max())
    if (thickness == scan.thickness and not step < spacing == thickness) or abs(thickness - step) < 0.01:
        stated = step  # The scan's own slices, which may overlap or leave gaps.
    else:
        # Some writers take the spacing from the frames that are not empty.
        stated = spacing if 0 < spacing <= THICKEST_SLICE_MM else thickness or spacing
    origin = grid.position(np.array([0, *places[:, 1:].min(axis=0)]))
    return _stacked(sections, origin, first.steps, stated, scan, notes)


def read_dicom_mask(path: Path, scan: Volume, structure: str | None, notes: list[str]) -> Volume:
    """`path` is the file, or a folder that holds only one, as archives deliver it."""
    readers, found = {"StructureSetROISequence": _read_rtstruct, "SegmentSequence": _read_seg}, []
    with parsing(path):
        for file in filter(is_dicom, series_files(path) if path.is_dir() else [path]):
            dataset = read_dataset(file, defer_size="1 MB")
            found += [(read, dataset) for tag, read in readers.items() if tag in dataset]
        if len(found) != 1:
            raise unusable(path, " is not a mask. Give one NIfTI, NRRD, RTSTRUCT or DICOM SEG file.")
        read, dataset = found[0]
        return read(dataset, scan, structure, path, notes) or scan.holding(np.zeros(scan.shape, dtype=bool))
