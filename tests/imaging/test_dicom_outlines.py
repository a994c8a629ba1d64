"""DICOM as scanners and planning systems write it. Volumes are worked by hand; highdicom writes the SEGs."""

import shutil
from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom import Dataset
from pydicom.sr.codedict import codes

from prognosa import InputError
from prognosa.imaging.masks import read_mask
from prognosa.imaging.scans import read_scan
from prognosa.imaging.simulation import write_dicom
from prognosa.imaging.volume import Volume

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SCAN = Volume.aligned(np.random.default_rng(0).integers(-1000, 400, (24, 32, 32), np.int16), (2, 1, 1))
STUDY = dict.fromkeys(
    ["PatientID", "PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime", "AccessionNumber"],
    "",
)


def dataset(**tags):
    made = Dataset()
    made.update(tags)
    return made


def edited(paths, **tags):
    slices = [pydicom.dcmread(path) for path in paths]
    for each, path in zip(slices, paths, strict=True):
        each.update(tags)
        each.save_as(path)
    return slices


@pytest.fixture
def files(tmp_path):
    return write_dicom(SCAN, tmp_path / "ct")


def square(z, start=1.5, side=6, kind="CLOSED_PLANAR", **tags):
    corners = start + side * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    return dataset(ContourGeometricType=kind, ContourData=np.c_[corners, [z] * 4].ravel().tolist(), **tags)


def rtstruct(path, *structures):
    numbered = list(enumerate(structures, start=1))
    dataset(
        SOPClassUID=pydicom.uid.RTStructureSetStorage,
        StructureSetROISequence=[dataset(ROINumber=at, ROIName=name) for at, (name, _) in numbered],
        ROIContourSequence=[
            dataset(ReferencedROINumber=at, ContourSequence=drawn) for at, (_, drawn) in numbered
        ],
    ).save_as(path, implicit_vr=True)
    return path


def volume(path, scan=SCAN, structure=None, notes=None):
    return read_mask(path, scan, structure, notes).sum() * scan.spacing.prod()


def thinner(times):
    return Volume.aligned(np.zeros((24 * times, 32, 32)), (2 / times, 1, 1))


@pytest.mark.parametrize(
    ("contours", "area"),
    [
        ([square(8, 1.5, 10), square(8, 6.5, 10)], 175),
        ([square(8, 1.5, 10), square(8, 1.5, 10)], 100),
        ([square(8, 4.5, 4), square(8, 1.5, 10)], 84),
        ([square(8, 1.5, 20), square(8, 4.5, 10), square(8, 6.5, 2)], 304),
        ([square(8, start, 10, "CLOSEDPLANAR_XOR") for start in (1.5, 6.5)], 150),
    ],
    ids=["overlap", "repeated", "hole", "island in a hole", "xor"],
)
def test_contours_of_one_plane_unite_unless_one_is_a_hole(tmp_path, contours, area):
    path = rtstruct(tmp_path / "rt.dcm", ("GTV", contours))
    assert path.read_bytes()[128:132] != b"DICM" and volume(path) == 2 * area


@pytest.mark.parametrize(
    "contours",
    [
        [square(8, 1.5), square(24, 11.5), square(40, 21.5)],
        [square(8), square(24), square(40)],
        [square(8, 1.5), square(12, 11.5), square(16, 21.5)],
    ],
)
def test_separate_lesions_are_each_one_slice_thick(tmp_path, contours):
    assert volume(rtstruct(tmp_path / "rt.dcm", ("GTV", contours))) == 216


@pytest.mark.parametrize("times", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "contours", [[square(8), square(10)], [square(z, ContourSlabThickness=2) for z in (8, 30)]]
)
def test_an_outline_keeps_its_volume_on_thinner_slices(tmp_path, contours, times):
    assert volume(rtstruct(tmp_path / "rt.dcm", ("GTV", contours)), thinner(times)) == pytest.approx(144)


def test_a_tumour_drawn_on_every_second_slice_is_filled_in_with_a_note(tmp_path):
    notes = []
    assert (
        volume(rtstruct(tmp_path / "rt.dcm", ("GTV", [square(z) for z in (8, 12, 16)])), notes=notes) == 432
    )
    assert "drawn every 4 mm" in notes[0]


def test_a_structure_is_found_by_name_or_number_or_refused(tmp_path):
    path = rtstruct(tmp_path / "rt.dcm", ("Nodule", [square(8)]), ("Nodule", [square(8, side=2)]))
    assert [volume(path, structure=number) for number in ("1", "2.0")] == [72, 8]
    with pytest.raises(InputError, match=r"Nodule \(number 1\), Nodule \(number 2\)"):
        volume(path, structure="nodule")
    path = rtstruct(tmp_path / "rt.dcm", ("Lung_L", [square(8)]))
    for structure, message in (("GTV", 'no structure "GTV"'), (None, 'only "Lung_L"')):
        with pytest.raises(InputError, match=message) as refusal:
            volume(path, structure=structure)
        assert not any(word in refusal.value.worded("report") for word in ("Lung", "rt.dcm"))
    assert volume(path, structure="lung_l") == 72


def seg(files, masks, kind="BINARY", **options):
    described = [
        highdicom.seg.SegmentDescription(at + 1, "Nodule", codes.SCT.Tissue, codes.SCT.Nodule, "MANUAL")
        for at in range(masks.shape[-1])
    ]
    uid, slices = pydicom.uid.generate_uid, edited(files, SliceThickness=2, **STUDY)
    return highdicom.seg.Segmentation(slices, masks, kind, described, uid(), 1, uid(), 1, *"abcd", **options)


def lesions():
    masks = np.zeros((*SCAN.shape, 2), dtype=np.uint8)
    masks[[4, 12, 20], 2:8, 3:9, 0] = masks[7, 20:24, 20:22, 1] = 1
    return masks


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_segments_with_one_label_are_told_apart_by_number(files, tmp_path, kind):
    seg(files, lesions(), kind).save_as(path := tmp_path / "seg.dcm")
    for at in (0, 1):
        np.testing.assert_array_equal(read_mask(path, SCAN, str(at + 1)), lesions()[..., at])


@pytest.mark.parametrize("spacing", [None, 16])
def test_frames_far_apart_are_as_thick_as_the_file_says(files, tmp_path, spacing):
    stored = seg(files, lesions()[..., :1])
    stored.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices = spacing
    stored.save_as(path := tmp_path / "seg.dcm")
    assert volume(path) == volume(path, thinner(4)) == 216


def test_overlapping_slices_do_not_thicken_a_segment(files, tmp_path):
    stored = seg(files, lesions()[..., 1:])
    measures = stored.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.SliceThickness, measures.SpacingBetweenSlices = 5, None
    stored.save_as(path := tmp_path / "seg.dcm")
    assert volume(path, replace(SCAN, thickness=5.0)) == 16


@pytest.mark.parametrize("own_series", [True, False])
def test_a_dose_report_among_the_slices_is_passed_over(files, own_series):
    (report,) = edited(
        [shutil.copy(files[0], files[0].with_name("dose.dcm"))],
        SOPClassUID=pydicom.uid.SecondaryCaptureImageStorage,
        SOPInstanceUID="1.2.3",
        **{"SeriesInstanceUID": "1.2.4"} if own_series else {},
    )
    del report.ImagePositionPatient
    report.save_as(report.filename)
    np.testing.assert_array_equal(read_scan(files[0].parent).voxels, SCAN.voxels)


@pytest.mark.parametrize("syntax", [None, pydicom.uid.JPEGLSLossless])
def test_monochrome1_changes_no_value(files, syntax):
    for each in edited(files, PhotometricInterpretation="MONOCHROME1"):
        if syntax:
            each.compress(syntax)
            each.save_as(each.filename)
    np.testing.assert_array_equal(read_scan(files[0].parent).voxels, SCAN.voxels)


@pytest.mark.parametrize(("header", "implicit"), [(True, False), (False, False), (False, True)])
def test_slices_without_a_preamble_are_read(files, header, implicit):
    for path in files:
        if header:
            path.write_bytes(path.read_bytes()[132:])
        else:
            Dataset(dict(pydicom.dcmread(path).items())).save_as(path, implicit_vr=implicit)
    files[0].with_name("notes.bin").write_bytes(b"\x08\0 not DICOM")
    for named in (files[0].parent, files[3]):
        np.testing.assert_array_equal(read_scan(named).voxels, SCAN.voxels)


def test_an_enhanced_file_in_lossless_jpeg_is_read(files, tmp_path):
    import imagecodecs

    uid = pydicom.uid.generate_uid
    slices = edited(
        files, ImageType=["ORIGINAL", "PRIMARY", "AXIAL"], SliceThickness=2, SeriesNumber=1, **STUDY
    )
    enhanced = highdicom.legacy.LegacyConvertedEnhancedCTImage(slices, uid(), 1, uid(), 1)
    frames = [
        imagecodecs.jpeg8_encode(frame, lossless=True, bitspersample=16) for frame in enhanced.pixel_array
    ]
    enhanced.add_new("PixelData", "OB", pydicom.encaps.encapsulate(frames))
    enhanced.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    enhanced.save_as(tmp_path / "all.dcm")
    scan = read_scan(tmp_path / "all.dcm")
    assert np.array_equal(scan.voxels, SCAN.voxels) and scan.same_grid(SCAN)


@pytest.mark.parametrize(
    ("heights", "slices"), [([8, 12, 16, 18], 6), ([8, 12, 18, 24], 10), ([8, 10, 12, 16, 18], 5)]
)
def test_gaps_like_the_outline_s_usual_one_are_filled_and_a_longer_one_is_not(tmp_path, heights, slices):
    assert volume(rtstruct(tmp_path / "rt.dcm", ("GTV", [square(z) for z in heights]))) == 72 * slices


def test_rounding_loses_no_hole_and_an_empty_contour_is_passed_over(tmp_path):
    empty = dataset(ContourGeometricType="CLOSED_PLANAR", ContourData=[])
    contours = [square(8, side=1), square(10.09, 1.5, 10), square(10.11, 4.5, 4), empty]
    assert volume(rtstruct(tmp_path / "rt.dcm", ("GTV", contours))) == 2 * 85


@pytest.mark.parametrize(
    "name",
    [
        "PTV_60Gy",
        "CTVn",
        "LungL",
        "Lungs-GTV",
        "Lung_L_minus_GTV",
        "Spinal canal",
        "RUL",
        "GTV+5mm",
        "GTV_n1",
        "Tumor bed",
    ],
)
def test_an_organ_or_a_planning_volume_is_never_assumed(tmp_path, name):
    with pytest.raises(InputError, match="not named or coded like a tumour"):
        volume(rtstruct(tmp_path / "rt.dcm", (name, [square(8)])))
    assert volume(rtstruct(tmp_path / "rt.dcm", (name, [square(8, side=2)]), ("GTVp", [square(8)]))) == 72


@pytest.mark.parametrize(
    "name", ["GTV_lung", "RUL mass", "Lung_SCC", "GTV1+2", "Liver met 1", "Segment_1", "GTV-1", "GTV nodule"]
)
def test_a_lone_lesion_is_taken_whatever_organ_it_names(tmp_path, name):
    assert volume(rtstruct(tmp_path / "rt.dcm", (name, [square(8)]))) == 72


def test_a_segment_without_a_telling_name_is_judged_by_its_code(files, tmp_path):
    made = seg(files, lesions()[..., :1])
    segment = made.SegmentSequence[0]
    segment.SegmentLabel, segment.SegmentedPropertyTypeCodeSequence[0].CodeMeaning = "Segment_1", "Lung"
    made.save_as(tmp_path / "seg.dcm")
    with pytest.raises(InputError, match="not named or coded like a tumour"):
        volume(tmp_path / "seg.dcm", read_scan(files[0]))


def test_a_segment_keeps_its_own_spacing_on_an_overlapping_reconstruction(files, tmp_path):
    seg(files, lesions()[..., :1]).save_as(tmp_path / "seg.dcm")
    assert volume(tmp_path / "seg.dcm", replace(thinner(2), thickness=2.0)) == 216


@pytest.mark.parametrize("size", [(29, 27), (25, 26)])
def test_binary_frames_that_begin_inside_a_byte_are_read(tmp_path, size):
    files = write_dicom(SCAN.holding(SCAN.voxels[:, : size[0], : size[1]]), tmp_path / "ct")
    masks = np.random.default_rng(0).integers(2, size=(24, *size, 1), dtype=np.uint8)
    seg(files, masks).save_as(tmp_path / "seg.dcm")
    assert np.array_equal(read_mask(tmp_path / "seg.dcm", read_scan(files[0])), masks[..., 0])


def test_slices_count_from_the_feet_also_when_the_feet_went_in_first(files):
    edited(files, ImageOrientationPatient=[-1, 0, 0, 0, 1, 0])
    scan = read_scan(files[0])
    assert np.array_equal(scan.voxels, SCAN.voxels)
    assert scan.position(np.array([3, 0, 1])).tolist() == [-1, 0, 6]
