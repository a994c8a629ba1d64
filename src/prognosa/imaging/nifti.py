"""NIfTI-1 and NIfTI-2 files."""

import io
import logging
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip, isal_zlib

from prognosa.imaging.problems import unusable
from prognosa.imaging.volume import Volume, check_size, not_one_volume
from prognosa.support.errors import InputError, require

RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])
# By the low three bits of `xyzt_units`. Any other code is taken for millimetres.
MILLIMETRES = {1: 1000.0, 3: 0.001}


def _placed(voxels: np.ndarray, header: Any) -> Volume:
    """By the sform, or else by the qform. With neither, the file gives only the size of its voxels."""
    unit = MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
    turn = np.array([header[f"quatern_{part}"] for part in "bcd"], float)
    for part, value in zip("bcd", turn / max(np.linalg.norm(turn), 1), strict=True):
        header[f"quatern_{part}"] = value  # As the standard has it, for a half turn that was rounded up.
    forms = [getattr(header, f"get_{form}")() for form in ("sform", "qform") if header[f"{form}_code"]]
    affines = [unit * (RAS_TO_LPS @ form)[:3] for form in forms]
    grids = [Volume(voxels, affine[:, 3], affine[:, 2::-1]) for affine in affines]
    if not grids:
        return replace(Volume.aligned(voxels, tuple(unit * header["pixdim"][3:0:-1])), located=False)
    return grids[0] if grids[0].same_grid(grids[-1]) else replace(grids[0], qform=grids[-1])


def _labels(stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Whole numbers that a writer scaled to fill its type come back whole."""
    values = stored * slope + intercept
    whole = values.round()
    if not stored.min() and not (whole == 0).any():
        return stored  # The header was copied from the scan, with its intercept.
    return whole if whole.any() and np.abs(values - whole).max() <= min(abs(slope), 0.25) else values


def read_nifti(path: Path, labels: bool = False) -> Volume:
    nibabel = require("nibabel", extra="imaging")
    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)
    damage: tuple[Any, ...] = (OSError, EOFError, ValueError, OverflowError, isal_zlib.error)
    damage += (nibabel.spatialimages.HeaderDataError, nibabel.wrapstruct.WrapStructError)
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            # By content, since a browser may unpack a download and leave its name.
            stream: Any = igzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file
            start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
            kind = (
                nibabel.Nifti2Header
                if nibabel.Nifti2Header.may_contain_header(start)
                else nibabel.Nifti1Header
            )
            header = kind(start[: kind.sizeof_hdr])
            shape, dtype = header.get_data_shape(), header.get_data_dtype()
            if len(shape) < 3 or np.prod(shape[3:]) > 1 or dtype.kind not in "iuf":
                raise not_one_volume(path, shape, len(dtype) or 1)
            check_size(shape, path)
            stored = np.empty(shape[2::-1], dtype)
            stream.seek(max(header.get_data_offset(), header.single_vox_offset))
            if stream.readinto(stored.reshape(-1).view(np.uint8)) < stored.nbytes or not stored.size:
                raise EOFError
            stream.read(io.DEFAULT_BUFFER_SIZE)  # Reaching the end checks the compressed file's sum.
            voxels = stored.astype(dtype.newbyteorder("="), copy=False)
            slope, intercept = header.get_slope_inter()
            if slope is not None and (slope, intercept) != (1, 0):
                voxels = (
                    _labels(voxels, slope, intercept) if labels else voxels.astype("f4") * slope + intercept
                )
            return _placed(voxels, header)
        except InputError:
            raise
        except damage:
            raise unusable(path, " is damaged or cut short, or is not NIfTI. Copy it again.") from None


def write_nifti(volume: Volume, path: Path) -> None:
    nibabel = require("nibabel", extra="imaging")
    affine = RAS_TO_LPS @ np.vstack([np.column_stack([volume.steps[:, ::-1], volume.origin]), [0, 0, 0, 1]])
    voxels = volume.voxels.view(np.uint8) if volume.voxels.dtype == bool else volume.voxels
    image = nibabel.Nifti1Image(voxels.T, affine, dtype=voxels.dtype)
    image.set_sform(affine, "scanner")
    image.set_qform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    image.to_filename(path)
