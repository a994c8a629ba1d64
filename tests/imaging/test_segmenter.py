import itertools
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import torch
from monai.networks.nets import DynUNet
from PIL import Image

from benchmarks.large_images import whole_scan
from prognosa import InputError, Segmenter
from prognosa.api.imaging import segment
from prognosa.api.imaging_training import train_segmenter
from prognosa.imaging.masks import read_mask
from prognosa.imaging.resampling import resize
from prognosa.imaging.scans import read_scan, write_volume
from prognosa.imaging.scores import dice
from prognosa.imaging.simulation import simulate_scan, simulate_tile
from prognosa.imaging.unet import passes, training
from prognosa.imaging.unet.folding import fold, unfold
from prognosa.imaging.unet.muon import Muon
from prognosa.imaging.unet.network import IterativeUNet, trained_network
from prognosa.imaging.unet.patches import Case, draw_patch
from prognosa.imaging.unet.plan import Example, make_plan
from prognosa.imaging.volume import Volume
from prognosa.imaging.weights import weights_of


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr("prognosa.imaging.unet.plan.FILTERS", {3: (16, 16, 16), 2: (16, 16, 16)})
    monkeypatch.setattr("prognosa.imaging.unet.plan.LARGEST_PATCH_SIDE", {3: 24, 2: 32})


def test_training_on_ct_learns_and_reports_held_out_scores(cli, ct_cohort, tmp_path, small):
    run = cli(
        "segment",
        "train",
        ct_cohort / "manifest.csv",
        "--kind",
        "ct",
        "--steps",
        150,
        "--out",
        tmp_path / "unet",
    )
    scores = pd.read_csv(tmp_path / "unet/held_out.csv")
    assert run.status == 0 and f"5 held-out patients: Dice {scores.dice.mean():.3f}" in run.out
    assert scores.dice.mean() > 0.75 and scores.hausdorff_95.median() < 6
    saved = (tmp_path / "unet/segmenter.json").read_text()
    assert len(json.loads(saved)["seen"]) == 19 and "SIM0" not in saved
    assert json.loads(saved)["plan"]["limits"]["unaided"][0] > 0.1


def test_thin_slices_are_made_coarse_enough_for_a_patch_to_show_the_lesions_surroundings():
    scan, mask = simulate_scan(np.random.default_rng(0), 22, shape=(90, 90, 90), spacing=(1.0, 1.0, 1.0))
    plan = make_plan("ct", [Example(scan.voxels, mask, scan.spacing)])
    assert min(np.multiply(plan.patch, plan.spacing)) > 1.4 * 44


def test_training_on_tiles_holds_out_whole_patients_and_outlines_any_size(tile_manifest, tmp_path, small):
    trained = train_segmenter(tile_manifest, "histology", steps=60, held_out="part=test")
    assert list(trained.scores.patient_id) == ["P3", "P3"] and trained.scores.dice.mean() > 0.8
    Image.open(tile_manifest.parent / "7.png").crop((0, 0, 45, 31)).save(tmp_path / "odd.tif")
    written = segment(trained.segmenter, tmp_path / "odd.tif", tmp_path / "out")
    truth = np.asarray(Image.open(tile_manifest.parent / "7-mask.png"))[:31, :45]
    assert (np.asarray(Image.open(tmp_path / "out" / written["mask"][0])) == truth).mean() > 0.85


def test_an_interrupted_training_resumes_and_ends_with_the_same_weights(
    tile_manifest, monkeypatch, caplog, small
):
    whole = train_segmenter(tile_manifest, "histology", steps=6).segmenter
    step, calls = training.UnetTrainer._step, itertools.count(1)

    def interrupted(trainer, spent):
        if next(calls) == 4:
            raise KeyboardInterrupt
        step(trainer, spent)

    monkeypatch.setattr(training.UnetTrainer, "_step", interrupted)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train_segmenter(tile_manifest, "histology", steps=6)
    with caplog.at_level("INFO"):
        resumed = train_segmenter(tile_manifest, "histology", steps=6).segmenter
    assert "Resuming at step 3" in caplog.text and next(calls) == 8
    np.testing.assert_equal(resumed.weights, whole.weights)


def test_training_stops_when_the_clock_says(lesion, small):
    example = Example(lesion[0].voxels, lesion[1], lesion[0].spacing)
    plan = make_plan("ct", [example])
    trainer = training.UnetTrainer(
        IterativeUNet(plan), plan, [Case.of(example, plan)], 0, torch.device("cpu")
    )
    trainer.train(training.Budget(5, clock=itertools.count().__next__))
    assert trainer.steps == 5


def test_held_out_masks_do_not_shape_the_weights(ct_cohort, lesion, small):
    before = train_segmenter(ct_cohort / "manifest.csv", "ct", steps=2, held_out=0.05)
    for patient in before.scores.patient_id:
        write_volume(lesion[0].holding(~lesion[1]), ct_cohort / f"masks/{patient}.nii.gz")
    after = train_segmenter(ct_cohort / "manifest.csv", "ct", steps=2, held_out=0.05)
    np.testing.assert_equal(after.segmenter.weights, before.segmenter.weights)
    assert after.segmenter.plan == before.segmenter.plan and not after.scores.equals(before.scores)


def test_augmentation_moves_image_mask_and_mark_together(lesion):
    example = Example(np.where(lesion[1], 100, -900), lesion[1], lesion[0].spacing)
    plan, rng = make_plan("ct", [example]), np.random.default_rng(0)
    patches = [draw_patch(Case.of(example, plan), plan, rng) for _ in range(20)]
    assert min(dice(patch[0] > 0, patch[-2] > 0.5) for patch in patches) > 0.95
    assert np.mean([patch[-2].flat[patch[3].argmax()] > 0.5 for patch in patches if patch[3].any()]) > 0.8


@pytest.mark.parametrize("kind", ["ct", "histology"])
def test_weights_of_format_1_give_what_monais_network_does(lesion, kind):
    tile = Example(*simulate_tile(np.random.default_rng(0)), np.ones(2))
    plan = make_plan(
        kind, [Example(lesion[0].voxels, lesion[1], lesion[0].spacing) if kind == "ct" else tile]
    )
    plan, folded, levels = replace(plan, mixing_kernel=3, guided=False), 2**plan.dimensions, len(plan.filters)
    shape = [3] * levels, [1] + [2] * (levels - 1), [2] * (levels - 1), plan.filters
    network = DynUNet(plan.dimensions, 5 * folded, folded, *shape, norm_name="batch", act_name="relu")
    inputs = torch.rand(2, 5, *(16, 32, 48)[: plan.dimensions])
    for weight in network.parameters():
        weight.data += 0.1 * torch.randn_like(weight) * (weight.ndim == 1)
    network(fold(inputs))
    ours = trained_network(plan, {f"unet.{name}": array for name, array in weights_of(network).items()})
    torch.testing.assert_close(ours(inputs), unfold(network.eval()(fold(inputs))), atol=1e-3, rtol=1e-3)


def test_muon_steps_as_pytorchs_does():
    torch.manual_seed(0)
    kernel, matrix = torch.zeros(8, 4, 3, 3), torch.zeros(8, 36)
    ours = Muon([kernel], 0.05, torch.float32)
    theirs = torch.optim.Muon([matrix], weight_decay=0.05, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        kernel.grad = torch.randn_like(kernel)
        matrix.grad = kernel.grad.movedim(1, -1).flatten(1)
        ours.step(), theirs.step()
    assert (kernel.movedim(1, -1).flatten(1) - matrix).norm() < 0.05 * matrix.norm()


def test_passes_feed_back_the_answer_and_stop_once_it_settles(segmenter):
    class Scripted(torch.nn.Linear):
        def forward(self, inputs):
            previous.append(inputs[0, -1].mean().item())
            return torch.full_like(inputs[:, :1], next(logits))

    image = np.zeros((8, 8, 8))
    previous, logits = [], itertools.repeat(2.0)
    assert passes.Refiner(Scripted(1, 1), segmenter.plan).window(image)[1] == 2
    assert previous == pytest.approx([0, np.tanh(1)], abs=1e-5)
    logits = iter([0.1, -0.3, 0.5, -0.8, 1.3, -9, 9, -9])
    assert passes.Refiner(Scripted(1, 1), segmenter.plan).window(image)[1] == 6


def test_windows_meet_without_a_seam(segmenter, monkeypatch):
    image = whole_scan((24, 96, 72), (2.5, 2, 2), (12, 32, 32))[0].voxels
    refiner = replace(segmenter.refiner, most_passes=1)
    whole = refiner.probabilities(image)[0] > 0.5
    monkeypatch.setitem(passes.WINDOW_SIDE, 3, 32)
    assert len(passes.windows(image.shape)) == 9 and dice(refiner.probabilities(image)[0] > 0.5, whole) > 0.99


def test_a_scan_at_another_spacing_is_outlined_as_well(segmenter, lesion):
    scan, truth = lesion
    fine = Volume.aligned(resize(scan.voxels, (60, 64, 64)), (1, 1, 1))
    assert dice(segmenter.outline_scan(fine).mask, resize(truth, fine.shape, above=0.5)) > 0.85


@pytest.mark.parametrize("where", [{"point": "lps 45 150 30"}, {"box": "lps 25 130 10 65 170 50"}, {}])
def test_an_off_centre_tumour_in_a_flipped_scan_of_odd_size_is_written_in_its_place(
    segmenter, tmp_path, where, caplog
):
    scan, truth = whole_scan((41, 130, 97), (2.5, 1.5, 1.5), (12, 100, 30))
    sitk.WriteImage(sitk.DICOMOrient(scan.to_itk(), "AIR"), tmp_path / "flipped.nii.gz")
    written = segment(segmenter, tmp_path / "flipped.nii.gz", tmp_path / "out", **where)
    image, mask = (sitk.ReadImage(tmp_path / "out" / written[column][0]) for column in ("image", "mask"))
    assert mask.IsSameImageGeometryAs(image)
    assert dice(read_mask(tmp_path / "out" / written["mask"][0], scan), truth) > (0.85 if where else 0.6)
    assert ("not validated" in caplog.text) == (not where)


def test_a_point_picks_one_of_two_tumours_and_a_box_bounds_it(segmenter):
    scan, truth = whole_scan((24, 32, 56), (2.5, 2, 2), (12, 16, 16))
    both = scan.holding(np.maximum(scan.voxels, np.roll(scan.voxels, 22, axis=2)))
    assert dice(segmenter.outline_scan(both, np.array([[32, 32, 30]])).mask, truth) > 0.8
    boxed = segmenter.outline_scan(scan, np.array([[10, 10, 10], [32, 54, 50]])).mask
    assert boxed[..., 16].any() and not boxed[..., 17:].any()


def test_an_outline_stops_at_the_edge_of_the_view_and_says_so(segmenter):
    scan, truth = whole_scan((24, 32, 96), (2.5, 2, 2), (12, 16, 40))
    assert not segmenter.outline_scan(scan, np.array([[80, 32, 30]])).cut_short
    narrow = replace(segmenter, plan=replace(segmenter.plan, crop_length=16.0))
    found = narrow.outline_scan(scan, np.array([[80, 32, 30]]))
    assert found.cut_short and truth[..., 45:].any() and not found.mask[..., 45:].any()


def test_a_batch_goes_on_past_a_bad_scan_and_its_manifest_can_be_measured(cli, saved, ct_cohort, tmp_path):
    scan = read_scan(ct_cohort / "images/SIM0-002.nii.gz")
    write_volume(scan.holding(scan.voxels + 1024), ct_cohort / "shifted.nii.gz")
    (ct_cohort / "few.csv").write_text(
        "patient_id,image\n../A,images/SIM0-001.nii.gz\n../A,images/SIM0-003.nii.gz\nB,shifted.nii.gz\nC,absent.nii\n"
    )
    run = cli("segment", "run", saved / "segmenter", ct_cohort / "few.csv", "--out", tmp_path / "out")
    written = pd.read_csv(tmp_path / "out/manifest.csv")
    assert run.status == 0 and "not in Hounsfield units" in run.err and "Patient C" in run.err
    assert list(written["mask"].fillna("")) == ["masks/_A.nii.gz", "masks/_A.2.nii.gz", "", ""]
    assert (
        written.passes[:2].between(2, 6).all() and Image.open(tmp_path / "out/contact_sheet.png").width == 448
    )
    assert (
        "Measured 2 of 4"
        in cli("measure", tmp_path / "out/manifest.csv", "--out", tmp_path / "sizes.csv").out
    )


def test_a_studys_own_masks_are_never_overwritten(segmenter, ct_cohort):
    with pytest.raises(InputError, match="already holds manifest"):
        segment(segmenter, ct_cohort / "manifest.csv", ct_cohort)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--kind", "mri"], "Choose from: ct, histology"),
        (["--kind", "histology"], "is not a PNG, JPEG or TIFF tile"),
        (["--kind", "ct", "--minutes", "0"], "above 0"),
        (["--kind", "ct", "--held-out", "20"], "share of the patients"),
        (["--kind", "ct", "--held-out", "split=test"], 'no column "split"'),
    ],
)
def test_bad_requests_leave_nothing_behind(cli, ct_cohort, tmp_path, arguments, message):
    run = cli("segment", "train", ct_cohort / "manifest.csv", *arguments, "--out", tmp_path / "unet")
    assert run.status == 2 and message in run.err and not (tmp_path / "unet").exists()


def test_a_segmenter_replaces_a_strangers_file_only_by_force(saved, tmp_path):
    segmenter = Segmenter.load(saved / "segmenter")
    (tmp_path / "segmenter.json").write_text("my notes")
    with pytest.raises(InputError, match="force=True"):
        segmenter.save(tmp_path)
    segmenter.save(tmp_path, force=True)
    assert Segmenter.load(tmp_path).plan == segmenter.plan
