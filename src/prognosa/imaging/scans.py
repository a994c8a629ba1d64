"""Reading a CT scan: a DICOM series, NIfTI or NRRD."""

from pathlib import Path

import numpy as np

from prognosa.imaging.nifti import read_nifti, write_nifti
from prognosa.imaging.nrrd import read_nrrd
from prognosa.imaging.problems import unusable
from prognosa.imaging.volume import Volume, simple_itk

NIFTI_ENDINGS = (".nii", ".nii.gz")
NRRD_ENDINGS = (".nrrd", ".nhdr")
# Air is -1000 HU and fat about -100, so any real view of a chest goes below this.
NO_AIR_ABOVE = -30
BELOW_AIR = -1500
# Axes may be this far off square, in degrees. Measurements take them as square, and are then within 1%.
MOST_SKEW = 1.0


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_ENDINGS)


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_ENDINGS + NRRD_ENDINGS)


def require_geometry(volume: Volume, path: Path) -> Volume:
    if not (np.isfinite(volume.corners()).all() and abs(np.linalg.det(volume.steps)) > 1e-12):
        raise unusable(path, " is damaged: its voxels have no size or no position. Export it again.")
    return volume


def read_scan(path: str | Path) -> Volume:
    """A scan in Hounsfield units. DICOM is named by its folder, or by any one file of the series."""
    path = Path(path)
    if not path.exists():
        raise unusable(path, " does not exist. Check the path.")
    if path.is_file() and is_volume_file(path):
        scan = read_nifti(path) if is_nifti(path) else read_nrrd(path)
    else:
        from prognosa.imaging.dicom import read_series

        scan = read_series(path)
    axes = require_geometry(scan, path).steps / scan.spacing
    if (skew := np.degrees(np.arcsin(min(np.abs(axes.T @ axes - np.eye(3)).max(), 1)))) > MOST_SKEW:
        raise unusable(
            path,
            f" has skewed axes, {skew:.1f} degrees off square, as from a tilted gantry. Resample it onto a "
            "square grid; dcm2niix writes such a copy, with Tilt in its name.",
        )
    if scan.voxels.dtype.kind == "f" and not np.isfinite(scan.voxels.sum(dtype=float)):
        raise unusable(path, " has voxels that are not numbers. Export it again without blanks.")
    return scan


def write_volume(volume: Volume, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_nifti(path):
        write_nifti(volume, path)
    else:
        simple_itk().WriteImage(volume.to_itk(), str(path), useCompression=True)


def shows_air(scan: Volume) -> bool:
    """False for a scan that was shifted or rescaled out of Hounsfield units."""
    if (lowest := scan.voxels.min()) >= BELOW_AIR:
        return bool(lowest < NO_AIR_ABOVE)
    # The lowest may be padding beside values 1,000 too high, or air among values 1,000 too low.
    values = scan.voxels[::2, ::2, ::2].astype(np.float32)
    airy, watery = (values > BELOW_AIR) & (values < NO_AIR_ABOVE), np.abs(values) < 200
    return bool(airy.mean() > 0.02 and watery.mean() >= 0.005)
