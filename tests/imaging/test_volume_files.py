"""NIfTI and NRRD as other programs write them."""

import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from prognosa import InputError
from prognosa.imaging.masks import read_mask
from prognosa.imaging.scans import read_scan, write_volume
from prognosa.imaging.volume import Volume

TUMOUR = np.linalg.norm(np.indices((16, 20, 24)).T - [8, 7, 14], axis=-1).T < 4
LUNG = np.where(TUMOUR, 40, -900).astype(np.int16)
AFFINE = np.array([[-1, 0, 0, 30], [0, -1.5, 0, 5], [0, 0, 2, -70], [0, 0, 0, 1]])
MOVED = AFFINE + np.outer([8, 0, 0, 0], [0, 0, 0, 1])


def nifti(path, voxels, sform=AFFINE, qform=None, kind=nibabel.Nifti1Image, units="mm", **options):
    image = kind(voxels.T.astype(np.uint8) if voxels.dtype == bool else voxels.T, None, **options)
    image.set_qform(qform, code=int(qform is not None))
    image.set_sform(sform, code=2 * (sform is not None))
    image.header.set_xyzt_units(units)
    image.to_filename(path)
    return path


@pytest.fixture
def scan(tmp_path):
    return read_scan(nifti(tmp_path / "ct.nii", LUNG))


@pytest.mark.parametrize(
    "options",
    [
        {"kind": nibabel.Nifti2Image},
        {"sform": None, "qform": AFFINE},
        {"sform": AFFINE / [[1000], [1000], [1000], [1]], "units": "meter"},
        {"header": nibabel.Nifti1Header(endianness=">")},
    ],
    ids=["nifti-2", "qform", "metres", "big-endian"],
)
def test_every_kind_of_nifti_lies_where_itk_puts_the_plain_one(tmp_path, options):
    theirs = Volume.from_itk(sitk.ReadImage(nifti(tmp_path / "plain.nii", LUNG, qform=AFFINE)))
    ours = read_scan(nifti(tmp_path / "ct.nii.gz", LUNG, **options))
    assert ours.same_grid(theirs) and np.array_equal(ours.voxels, theirs.voxels)
    assert np.array_equal(read_mask(nifti(tmp_path / "mask.nii", TUMOUR, **options), theirs), TUMOUR)


def test_a_nifti_that_a_browser_unpacked_is_read(scan, tmp_path):
    path = nifti(tmp_path / "ct.nii.gz", LUNG)
    path.write_bytes(gzip.decompress(path.read_bytes()))
    assert np.array_equal(read_scan(path).voxels, LUNG)


def test_a_stale_qform_is_ignored_and_a_doubtful_one_is_refused(scan, tmp_path):
    assert np.array_equal(read_mask(nifti(tmp_path / "m.nii", TUMOUR, AFFINE, MOVED), scan), TUMOUR)
    with pytest.raises(InputError, match="qform and an sform that disagree"):
        read_mask(nifti(tmp_path / "m.nii", TUMOUR, MOVED, AFFINE), scan)
    registered = read_scan(nifti(tmp_path / "ct.nii", LUNG, MOVED, AFFINE))
    assert np.array_equal(read_mask(nifti(tmp_path / "m.nii", TUMOUR), registered), TUMOUR)


@pytest.mark.parametrize("affine", [None, np.eye(4)])
def test_a_mask_without_a_position_is_not_placed_by_guess(tmp_path, affine):
    scan = read_scan(nifti(tmp_path / "ct.nii", LUNG, np.diag([0.7, 0.7, 2, 1])))
    with pytest.raises(InputError, match="gives no position"):
        read_mask(nifti(tmp_path / "m.nii", TUMOUR, affine), scan)


def test_a_quaternion_that_was_rounded_up_is_no_damage(tmp_path):
    image = nibabel.Nifti1Image(LUNG.T, AFFINE)
    image.to_filename(path := tmp_path / "ct.nii")
    image.header["qform_code"], image.header["quatern_d"] = 1, 0
    image.header["quatern_b"] = image.header["quatern_c"] = 0.70711
    path.write_bytes(image.header.binaryblock + path.read_bytes()[348:])
    assert np.array_equal(read_scan(path).voxels, LUNG)


def test_axes_a_little_off_square_are_read_and_a_tilt_is_named(tmp_path):
    skewed = AFFINE + np.outer([0, 0.002, 0, 0], [0, 0, 1, 0])
    scan = read_scan(nifti(tmp_path / "ct.nii", LUNG, skewed))
    write_volume(scan.holding(TUMOUR), tmp_path / "m.nii.gz")
    np.testing.assert_allclose(nibabel.load(tmp_path / "m.nii.gz").affine, skewed, atol=1e-6)
    assert np.array_equal(read_mask(tmp_path / "m.nii.gz", scan), TUMOUR)
    skewed[1, 2] = 0.5
    with pytest.raises(InputError, match=r"skewed axes, 14\.0 degrees"):
        read_scan(nifti(tmp_path / "ct.nii", LUNG, skewed))


@pytest.mark.parametrize("stored", [np.uint8, np.int16])
def test_labels_that_were_scaled_to_fill_their_type_are_whole_again(scan, tmp_path, stored):
    labels = np.where(TUMOUR, 2.0, 0)
    labels[0] = 7
    path = nifti(tmp_path / "m.nii", labels, dtype=stored)
    assert nibabel.load(path).dataobj.slope != 1
    assert np.array_equal(read_mask(path, scan, "2"), TUMOUR)


def test_a_scans_intercept_is_applied_to_it_but_not_to_a_mask_that_copied_its_header(scan, tmp_path):
    for name, stored in (("ct.nii", LUNG + 1024), ("m.nii", TUMOUR.astype(np.int16))):
        image = nibabel.Nifti1Image(stored.T, AFFINE)
        image.header.set_slope_inter(1, -1024)
        image.to_filename(tmp_path / name)
    assert np.array_equal(read_scan(tmp_path / "ct.nii").voxels, LUNG)
    assert np.array_equal(read_mask(tmp_path / "m.nii", scan), TUMOUR)


@pytest.mark.parametrize("name", ["lung.nii", "lung.nrrd"])
def test_a_label_image_has_only_the_values_it_holds_and_the_name_of_its_file(scan, tmp_path, name):
    write_volume(scan.holding(TUMOUR), path := tmp_path / name)
    for structure, message in (("Tumor", 'has no "Tumor"'), ("2", "has no value 2, only 1")):
        with pytest.raises(InputError, match=message):
            read_mask(path, scan, structure)
    assert np.array_equal(read_mask(path, scan, "Lung"), TUMOUR)


def slicer(path, scan, voxels, segments):
    image = scan.holding(voxels.astype(np.uint8)).to_itk()
    for at, fields in enumerate(segments):
        for field, value in zip(("Name", "Layer", "LabelValue"), fields, strict=False):
            image.SetMetaData(f"Segment{at}_{field}", str(value))
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize(
    ("voxels", "segments"),
    [
        (1 + TUMOUR, [("Lung", 0, 1), ("Tumor", 0, 2)]),
        (np.stack([LUNG < 99, TUMOUR], axis=-1), [("Lung", 0, 1), ("Tumor", 1, 1)]),
        (np.stack([LUNG < 99, TUMOUR], axis=-1), [("Lung",), ("Tumor",)]),
    ],
    ids=["flat", "layers", "before 4.11"],
)
def test_slicers_segments_are_found_by_name(scan, tmp_path, voxels, segments):
    path = slicer(tmp_path / "a.seg.nrrd", scan, voxels, segments)
    for structure in ("tumor", None):
        assert np.array_equal(read_mask(path, scan, structure), TUMOUR)


@pytest.mark.parametrize("structure", ["Tumor", None])
def test_a_lung_is_not_measured_as_the_tumour(scan, tmp_path, structure):
    with pytest.raises(InputError, match="Lung"):
        read_mask(slicer(tmp_path / "a.seg.nrrd", scan, ~TUMOUR, [("Lung", 0, 1)]), scan, structure)


def test_a_nrrd_must_give_the_size_of_its_voxels(tmp_path):
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 24 20 16\nendian: little\nencoding: raw\n"
    (path := tmp_path / "ct.nrrd").write_bytes(f"{header}\n".encode() + LUNG.tobytes())
    with pytest.raises(InputError, match="size of its voxels"):
        read_scan(path)
    path.write_bytes(f'{header}spacings: 0.1 0.1 0.2\nunits: "cm" "cm" "cm"\n\n'.encode() + LUNG.tobytes())
    np.testing.assert_allclose(read_scan(path).spacing, [2, 1, 1])
