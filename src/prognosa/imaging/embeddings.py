"""Tiles' embeddings that another tool computed: CLAM, Trident, STAMP or a script."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from prognosa.imaging.problems import unusable
from prognosa.support.errors import InputError, listing, require
from prognosa.support.notes import private

HDF5_ENDINGS = (".h5", ".hdf5")
ENDINGS = (*HDF5_ENDINGS, ".pt", ".pth", ".npy")
MOST_VALUES = 2**29
DATASETS = ("features", "feats", "embeddings")


@dataclass(frozen=True)
class Embeddings:
    """`values` is (tiles, width). The rest is what the file records: `tiles` as in `Reading`, and the
    slide's (rows, columns) in the same pixels.
    """

    values: np.ndarray
    tiles: np.ndarray | None = None
    slide_shape: tuple[int, int] | None = None
    encoder: str | None = None


def is_embeddings(path: Path) -> bool:
    return path.suffix.lower() in ENDINGS


def _matrix(data: Any, path: Path, whole: bool) -> np.ndarray:
    """Checked by its shape before any of it is read."""
    shape = data.shape or (0,)
    # A batch of one, or a CNN's pooled map, leaves axes of length 1.
    sides = [side for side in shape if side != 1 or len(shape) < 3] or [1]
    if data.dtype.kind != "f" or len(sides) > 2 or not 0 < data.size <= MOST_VALUES:
        raise unusable(
            path,
            f" has embeddings that are {' x '.join(map(str, shape))} of {data.dtype}. They must be tiles x "
            f"width of decimal numbers, with from 1 to {MOST_VALUES:,} in all.",
        )
    return np.asarray(data[()] if whole else [], dtype=np.float32).reshape(-1, sides[-1])


def _dataset(file: Any, name: str) -> Any:
    """Only one that is stored in the file itself: a link could name any file on the machine."""
    h5py = require("h5py", extra="imaging")
    if isinstance(file.get(name, getlink=True), h5py.HardLink) and isinstance(
        data := file[name], h5py.Dataset
    ):
        return None if data.external or data.is_virtual else data
    return None


def _tiles(coords: Any, count: int) -> np.ndarray | None:
    """From each tile's (x, y). Unless the file records their side, it is the grid's usual step."""
    if coords is None or coords.shape != (count, 2) or coords.dtype.kind not in "iuf":
        return None
    corners = coords[()][:, ::-1].astype(float)
    if not np.isfinite(corners).all():
        return None
    ordered = corners[np.lexsort(corners.T[::-1])]
    moves = np.abs(np.diff(ordered, axis=0))
    steps = moves[moves[:, 0] == 0, 1] if (moves[:, 0] == 0).any() else moves.max(axis=1)
    lengths, counts = np.unique(steps[steps > 0], return_counts=True)
    side = lengths[counts.argmax()] if len(lengths) else 1
    if coords.attrs.get("patch_level") == 0:
        side = coords.attrs.get("patch_size", side)
    side = float(coords.attrs.get("patch_size_level0", side))
    return np.column_stack([corners, np.full((count, 2), side)]).round().astype(np.int64)


def _read_hdf5(path: Path, whole: bool) -> Embeddings:
    with require("h5py", extra="imaging").File(path) as file:
        data = next((found for name in DATASETS if (found := _dataset(file, name)) is not None), None)
        if data is None:
            raise unusable(
                path,
                " holds no embeddings",
                private(f": it has {listing(file) or 'nothing'}"),
                '. Save a dataset named "features" in it, with a row for each tile.',
            )
        values, coords = _matrix(data, path, whole), _dataset(file, "coords")
        stated = {**file.attrs, **({} if coords is None else coords.attrs), **data.attrs}
        shape = int(stated.get("level0_height", 0)), int(stated.get("level0_width", 0))
        encoder = stated.get("encoder", stated.get("extractor"))
        name = encoder.decode() if isinstance(encoder, bytes) else encoder
        return Embeddings(
            values,
            _tiles(coords, len(values)),
            shape if all(shape) else None,
            name if isinstance(name, str) else None,
        )


def _read_tensor(path: Path) -> np.ndarray:
    """With `weights_only`, PyTorch builds tensors and runs nothing else that the file names."""
    torch = require("torch", extra="imaging")
    if path.stat().st_size > 8 * MOST_VALUES:
        raise unusable(path, f" holds over {MOST_VALUES:,} values, the limit for a file of embeddings.")
    stored = torch.load(path, map_location="cpu", weights_only=True)
    if isinstance(stored, dict):
        stored = next((stored[name] for name in DATASETS if name in stored), None)
    if not isinstance(stored, torch.Tensor) or stored.numel() > MOST_VALUES:
        raise pickle.UnpicklingError
    return (stored.float() if stored.is_floating_point() else stored).detach().numpy()


def read_embeddings(path: Path, whole: bool = True) -> Embeddings:
    """Unless `whole`, `values` has its width but no rows."""
    ending = path.suffix.lower()
    try:
        if ending in HDF5_ENDINGS:
            found = _read_hdf5(path, whole)
        else:
            found = Embeddings(
                _matrix(np.load(path, "r") if ending == ".npy" else _read_tensor(path), path, whole)
            )
    except (InputError, PermissionError):
        raise
    except pickle.UnpicklingError:
        raise unusable(
            path, " is not a PyTorch file of one tensor of embeddings. Give the .h5 file."
        ) from None
    except (OSError, EOFError, RuntimeError, TypeError, ValueError, LookupError):
        raise unusable(
            path, f" is damaged, or is not what its ending {ending} says. Copy it again."
        ) from None
    # One pass over a large bag: a NaN or an infinity anywhere reaches the sum.
    if not np.isfinite(np.ones(len(found.values), np.float32) @ found.values).all():
        raise unusable(path, " has embeddings that are not numbers. Compute them again.")
    return found
