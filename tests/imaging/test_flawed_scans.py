from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import prognosa
from prognosa.cohort.modality import ImageFile
from prognosa.imaging.ct import read_ct
from prognosa.imaging.scans import read_scan, shows_air, write_volume
from prognosa.imaging.simulation import write_ct_cohort
from prognosa.imaging.unet.segmenter import SEEN_NOTE
from prognosa.imaging.volume import Volume
from prognosa.modalities.images import image_cautions

BALL = np.linalg.norm(np.indices((30, 30, 30)) - 15, axis=0) < 6
LUNG = np.where(BALL, 40, -900).astype(np.float32)


def saved(voxels, path):
    write_volume(Volume(voxels, np.zeros(3), 2 * np.eye(3)), path)
    return path


def test_a_stray_voxel_changes_no_feature_and_measure_names_it(tmp_path):
    speckled = BALL.copy()
    speckled[0, 0, 0] = True
    scan = saved(LUNG + 1024, tmp_path / "scan.nii")
    masks = [saved(mask, tmp_path / f"{name}.nii") for name, mask in (("ball", BALL), ("speck", speckled))]
    clean, flawed = (read_ct(ImageFile(scan, mask), None, []) for mask in masks)
    assert flawed.measurements == clean.measurements
    pd.DataFrame({"patient_id": ["a", "b"], "image": scan, "mask": masks}).to_csv(
        tmp_path / "m.csv", index=False
    )
    notes = prognosa.measure(tmp_path / "m.csv")["note"]
    assert notes.str.contains("separate regions").tolist() == [False, True]
    assert notes.str.contains("Hounsfield").all()


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz", "scan.nrrd"])
def test_blank_voxels_are_not_read_as_water(tmp_path, name):
    assert read_scan(saved(LUNG, tmp_path / name)).voxels.max() == 40
    with pytest.raises(prognosa.InputError, match="not numbers"):
        read_scan(saved(np.where(BALL, np.nan, LUNG), tmp_path / name))


def test_an_intercept_applied_twice_is_told_from_padding_outside_the_field_of_view():
    padded = LUNG.copy()
    padded[:5] = -3024
    scans = LUNG, padded, LUNG - 1024, padded + 1024
    assert [shows_air(Volume(voxels, np.zeros(3), np.eye(3))) for voxels in scans] == [
        True,
        True,
        False,
        False,
    ]


def test_the_report_says_that_images_were_unusable_or_seen_by_the_segmenter(tmp_path):
    cohort = prognosa.read_cohort(write_ct_cohort(tmp_path / "study", 30, 0))
    cohort.modalities["ct"].images[0][0].image.write_bytes(b"damaged")
    page = prognosa.evaluate(cohort, folds=2).report(tmp_path / "report.html").read_text()
    assert "1 patient is treated as missing: The file is damaged" in page and "SIM0-001" not in page
    assert "segmenter was trained" in image_cautions(replace(cohort, notes=(SEEN_NOTE,)))[0]
