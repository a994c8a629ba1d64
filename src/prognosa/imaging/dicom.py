"""A DICOM CT series as one volume. Only geometry and pixels are kept: no message quotes a patient's tags."""

import itertools
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from prognosa.imaging.problems import unusable
from prognosa.imaging.volume import Volume, check_size, simple_itk
from prognosa.support.errors import InputError, listing, require
from prognosa.support.notes import Phrase, private
from prognosa.support.progress import track

FOLDER = Phrase("a folder", page="a zip")
MOST_FILES = 20_000
# Positions are stored rounded, so a slice may lie this share of the spacing from its place.
POSITION_TOLERANCE = 0.2
CT_IMAGE = "1.2.840.10008.5.1.4.1.1.2"
# Where a multi-frame file keeps what a single slice has at its top level.
FUNCTIONAL_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "SpacingBetweenSlices": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
}
PIXEL_TAGS = (
    "Rows",
    "Columns",
    "SamplesPerPixel",
    "BitsAllocated",
    "BitsStored",
    "HighBit",
    "PixelRepresentation",
)
TAGS = [
    *("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "Modality", "ImageType"),
    *(
        "Rows",
        "Columns",
        "NumberOfFrames",
        "SharedFunctionalGroupsSequence",
        "PerFrameFunctionalGroupsSequence",
    ),
    *FUNCTIONAL_GROUPS,
]


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Keep the parser's errors and warnings, which quote values from the file, away from the user's log."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise unusable(
            path, f" is damaged or incomplete DICOM ({type(error).__name__}). Export it again."
        ) from None


@dataclass(frozen=True)
class Frame:
    """One plane of a file, which has one or many."""

    path: Path
    header: Any
    index: int = 0

    def get(self, tag: str) -> Any:
        for name, at in (
            ("PerFrameFunctionalGroupsSequence", self.index),
            ("SharedFunctionalGroupsSequence", 0),
        ):
            group = (groups := self.header.get(name)) and groups[at].get(FUNCTIONAL_GROUPS[tag])
            if group and (value := group[0].get(tag)) is not None:
                return value
        return self.header.get(tag)

    @cached_property
    def position(self) -> np.ndarray:
        return np.array(self.get("ImagePositionPatient"), dtype=float).reshape(3)

    @cached_property
    def steps(self) -> np.ndarray:
        """As `Volume.steps`, for slices a millimetre apart."""
        along_row, along_column = np.array(self.get("ImageOrientationPatient"), dtype=float).reshape(2, 3)
        row_step, column_step = map(float, self.get("PixelSpacing"))
        normal = np.cross(along_row, along_column)
        return np.column_stack(
            [normal / np.linalg.norm(normal), along_column * row_step, along_row * column_step]
        )


def frames_of(path: Path, header: Any) -> list[Frame]:
    count = int(header.get("NumberOfFrames") or 1)
    check_size((header.Columns, header.Rows, count), path)
    return [Frame(path, header, index) for index in range(count)]


def require_parallel(frames: list[Frame], path: Path) -> None:
    layouts = np.array([[*each.steps.ravel(), each.header.Rows, each.header.Columns] for each in frames])
    if np.ptp(layouts, axis=0).max() > 2e-3:
        raise unusable(path, " has slices that differ in size or orientation. Keep one reconstruction.")


def _has_preamble(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def is_dicom(path: Path) -> bool:
    """Older systems write no preamble, and start with the file's header or with group 8."""
    with path.open("rb") as file:
        start = file.read(4)
    return start in (b"DICM", b"\0\x08\0\0") or start[:2] in (b"\2\0", b"\x08\0") or _has_preamble(path)


def read_dataset(path: Path, **options: Any) -> Any:
    pydicom = require("pydicom", extra="imaging")
    dataset = pydicom.dcmread(path, force=True, **options)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little_endian = dataset.original_encoding
        explicit = pydicom.uid.ExplicitVRLittleEndian if little_endian else pydicom.uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian if implicit else explicit
    return dataset


def _decoded_by_gdcm(dataset: Any, indices: list[int]) -> Iterator[np.ndarray]:
    """GDCM reads only files, and would rescale and invert by their tags. So it is given bare frames."""
    pydicom, sitk = require("pydicom", extra="imaging"), simple_itk()
    count = int(dataset.get("NumberOfFrames") or 1)
    frames = list(pydicom.encaps.generate_frames(dataset.PixelData, number_of_frames=count))
    bare = pydicom.Dataset({dataset[tag].tag: dataset[tag] for tag in PIXEL_TAGS})
    bare.SOPClassUID, bare.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2"
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.ensure_file_meta()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as folder:
        for index in indices:
            bare.add_new("PixelData", "OB", pydicom.encaps.encapsulate([frames[index]]))
            bare.save_as(file := Path(folder, "frame.dcm"), enforce_file_format=True)
            yield sitk.GetArrayFromImage(sitk.ReadImage(str(file), imageIO="GDCMImageIO"))[0]


def stored_pixels(path: Path, dataset: Any, indices: list[int]) -> Iterator[np.ndarray]:
    """These frames, before rescaling. MONOCHROME1 says only how to display them, so it changes nothing."""
    pydicom, syntax = require("pydicom", extra="imaging"), dataset.file_meta.TransferSyntaxUID
    by_gdcm = (*pydicom.uid.JPEGTransferSyntaxes, *pydicom.uid.JPEGLSTransferSyntaxes)
    try:
        if syntax in (*by_gdcm, *pydicom.uid.JPEG2000TransferSyntaxes):
            yield from _decoded_by_gdcm(dataset, indices)
        elif dataset.BitsAllocated == 1 and dataset.Rows * dataset.Columns % 8:
            # Such frames begin inside a byte, and pydicom fails on some when it is asked for one at a time.
            yield from pydicom.pixels.pixel_array(dataset).reshape(-1, dataset.Rows, dataset.Columns)[indices]
        else:
            yield from pydicom.pixels.iter_pixels(dataset, indices=indices, raw=True)
    except (RuntimeError, NotImplementedError):
        if not syntax.is_transfer_syntax or not syntax.is_compressed:
            raise
        raise unusable(
            path,
            f' is compressed as "{syntax.name}" and cannot be decoded. If it is not damaged, run: '
            'pip install "pylibjpeg[all]", then decompress it with pydicom\'s Dataset.decompress.',
        ) from None


def series_files(path: Path) -> list[Path]:
    """The files that may belong to a series named by its folder or by one of its files."""
    found = []
    for entry in path.rglob("*") if path.is_dir() else path.parent.iterdir():
        if entry.is_file() and not entry.name.startswith("."):
            found.append(entry)
        if len(found) > MOST_FILES:
            raise unusable(path, f" holds over {MOST_FILES:,} files. Give ", FOLDER, " with one series.")
    return sorted(found)


def _headers(paths: list[Path]) -> Iterator[tuple[Path, Any]]:
    for path in filter(is_dicom, paths):
        try:
            with parsing(path):
                header = read_dataset(path, stop_before_pixels=True, specific_tags=TAGS)
                # A slice that was cut short must not pass for some other kind of file.
                if (
                    "Rows" not in header
                    and header.file_meta.get("MediaStorageSOPClassUID", CT_IMAGE) == CT_IMAGE
                ):
                    raise EOFError
        except InputError:
            if _has_preamble(path):
                raise
        else:
            yield path, header


def _is_slice(frame: Frame) -> bool:
    """Scouts, dose reports and other screen saves lie beside the slices, and have the modality CT too."""
    kind = frame.header.get("ImageType") or ()
    derived = "SECONDARY" in kind or frame.header.get("SOPClassUID", CT_IMAGE) != CT_IMAGE
    scout_or_screen = "LOCALIZER" in kind or "SCREEN SAVE" in kind
    return not scout_or_screen and not (derived and frame.get("ImagePositionPatient") is None)


def _one_series(path: Path) -> list[Frame]:
    chosen = list(_headers([path])) if path.is_file() else None
    files = [] if chosen == [] else list(_headers(series_files(path)))
    if not files:
        raise unusable(path, " is not a CT scan. Give ", FOLDER, " of DICOM files, or a NIfTI or NRRD file.")
    series: dict[str | None, dict[Any, list[Frame]]] = defaultdict(dict)
    for file, header in files:
        if header.get("Modality") == "CT" and "Rows" in header and _is_slice(Frame(file, header)):
            # Keyed by instance and place, so that a file copied twice counts once.
            key = header.get("SOPInstanceUID") or file, str(header.get("ImagePositionPatient"))
            series[header.get("SeriesInstanceUID")][key] = frames_of(file, header)
    if chosen:
        series = {uid: found for uid, found in series.items() if uid == chosen[0][1].get("SeriesInstanceUID")}
    if not series:
        kinds = sorted({str(header.get("Modality", "unknown")) for _, header in chosen or files})
        raise unusable(path, f" holds no CT slices: its modality is {listing(kinds)}. Give a CT series.")
    groups = [list(itertools.chain(*found.values())) for found in series.values()]
    volumes = [
        group
        for group in groups
        if len(group) > 1 and any(each.get("ImagePositionPatient") for each in group)
    ]
    if len(volumes) > 1:
        described = listing(f"{len(group)} slices such as {group[0].path.name}" for group in volumes)
        raise unusable(
            path,
            f" mixes {len(volumes)} CT series",
            private(f": {described}"),
            ". Give ",
            FOLDER,
            " with one series",
            Phrase(", or one file of the series that you want.", page="."),
        )
    if not volumes and max(map(len, groups)) == 1:
        raise unusable(
            path,
            " has only one CT slice. Give ",
            Phrase("the folder that holds", page="all the files, or a zip, of"),
            " the whole series.",
        )
    if not volumes:
        raise unusable(path, " has slices without positions. Export it again with ImagePositionPatient.")
    return volumes[0]


def _even_step(path: Path, positions: np.ndarray, normal: np.ndarray) -> float:
    heights = positions @ normal
    gaps, step = np.diff(heights), (heights[-1] - heights[0]) / (len(heights) - 1)
    if (repeated := np.flatnonzero(gaps < 0.01)).size:
        raise unusable(
            path,
            f" has duplicate slices: {repeated.size} share a position with another, the first at "
            f"{heights[repeated[0]]:.1f} mm. Keep one acquisition or phase.",
        )
    if np.abs(heights - heights[0] - step * np.arange(len(heights))).max() > POSITION_TOLERANCE * step:
        usual = np.median(gaps)
        worst = np.abs(gaps - usual).argmax()
        raise unusable(
            path,
            f" has a gap: slices are {usual:.3g} mm apart, but {gaps[worst]:.3g} mm after the one at "
            f"{heights[worst]:.1f} mm. A slice is missing or the spacing varies; export the whole series "
            "again.",
        )
    drift = np.linalg.norm(positions[-1] - positions[0] - normal * (heights[-1] - heights[0]))
    if drift > 1.0:
        raise unusable(
            path,
            f" has slices that drift {drift:.1f} mm sideways, as with a tilted gantry. "
            "Convert the series to NIfTI with a tool that corrects the tilt, such as dcm2niix.",
        )
    return float(step)


def _hounsfield(frames: list[Frame]) -> np.ndarray:
    """Each slice with its own slope and intercept."""
    voxels = np.empty((len(frames), frames[0].header.Rows, frames[0].header.Columns), dtype=np.int16)
    places = defaultdict(list)
    for place, frame in enumerate(frames):
        places[frame.path].append(place)
    for file, held in track(list(places.items()), "Reading slices"):
        with parsing(file):
            decoded = stored_pixels(file, read_dataset(file), [frames[place].index for place in held])
            for place, stored in zip(held, decoded, strict=True):
                slope, intercept = (
                    float(frames[place].get(tag)) for tag in ("RescaleSlope", "RescaleIntercept")
                )
                pixels = stored.astype(np.float32) * slope + intercept
                if voxels.dtype == np.int16 and not np.array_equal(pixels, pixels.astype(np.int16)):
                    voxels = voxels.astype(np.float32)
                voxels[place] = pixels
    return voxels


def read_series(path: Path) -> Volume:
    """Slices in order of position, whatever their names and instance numbers."""
    with parsing(path):
        frames = _one_series(path)
        first = frames[0]
        check_size((first.header.Columns, first.header.Rows, len(frames)), path)
        if any(frame.get(tag) is None for frame in frames for tag in ("RescaleSlope", "RescaleIntercept")):
            raise unusable(
                path,
                " is CT, but has no RescaleSlope and RescaleIntercept, so its values may not be Hounsfield "
                "units. Export it again with these tags, or convert it to NIfTI in Hounsfield units.",
            )
        require_parallel(frames, path)
        # Axial slices count from the feet, whichever way the patient lay.
        sense = -1 if first.steps[2, 0] < -(0.5**0.5) else 1
        normal = sense * first.steps[:, 0]
        frames.sort(key=lambda frame: frame.position @ normal)
        step = _even_step(path, np.array([frame.position for frame in frames]), normal)
        return Volume(
            _hounsfield(frames),
            frames[0].position,
            first.steps * [sense * step, 1, 1],
            first.header.get("FrameOfReferenceUID"),
            float(first.get("SliceThickness") or step),
        )
