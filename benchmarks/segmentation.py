"""Dice of the iterative U-Net on held-out patients, beside MONAI's plain U-Net given the same minutes.

    python -m benchmarks.segmentation nsclc|lidc|wsss4luad [--minutes 10] [--keep FOLDER] [--alone]

Minutes are CPU time on one thread, so the figures do not depend on what else the machine is doing.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from monai.networks.nets import UNet
from torch import nn

from benchmarks.data import DATA
from prognosa.cohort.manifest import read_manifest
from prognosa.imaging.ct import objections
from prognosa.imaging.masks import read_mask
from prognosa.imaging.resampling import resize, shape_at
from prognosa.imaging.scans import read_scan
from prognosa.imaging.scores import dice, hausdorff_95
from prognosa.imaging.tiles import read_tile, read_tile_mask
from prognosa.imaging.unet.network import IterativeUNet
from prognosa.imaging.unet.passes import Refiner
from prognosa.imaging.unet.patches import Case
from prognosa.imaging.unet.plan import Example, Plan, make_plan
from prognosa.imaging.unet.segmenter import Outline, Segmenter, assumed_point, outline_array
from prognosa.imaging.unet.training import Budget, UnetTrainer
from prognosa.imaging.volume import Volume
from prognosa.imaging.weights import load_weights, weights_of
from prognosa.support.devices import quickest_precision

SETS = {"nsclc": ["nsclc_radiomics", "nsclc_radiogenomics"], "lidc": ["lidc"], "wsss4luad": ["wsss4luad"]}
BALL_RADIUS_MM = {"nsclc": 18.0, "lidc": 4.0}
CPU = torch.device("cpu")


class PlainUNet(nn.Module):
    """MONAI's residual U-Net, which sees the image alone."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.unet = UNet(
            plan.dimensions, 3, 1, channels=(16, 32, 64, 128), strides=(2, 2, 2), num_res_units=2
        )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.unet(inputs[:, :3])


class WithoutFeedback(nn.Module):
    """The same network, never shown its previous answer."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.network(torch.cat([inputs[:, :-1], torch.zeros_like(inputs[:, -1:])], dim=1))


def split(name: str, swap: bool = False) -> tuple[dict[str, Example], dict[str, Example]]:
    """Training and test examples by patient: a quarter of the CT patients is tested; tiles go by source."""
    examples, sources = {}, []
    for folder in SETS[name]:
        manifest = read_manifest(DATA / "imaging" / folder / "manifest.csv")
        for patient, file in manifest:
            if name == "wsss4luad":
                tile = read_tile(file.image)
                examples[patient] = Example(tile, read_tile_mask(file.mask, tile.shape), np.ones(2))
            else:
                scan = read_scan(file.image)
                mask, scan = scan.holding(read_mask(file.mask, scan)).upright(), scan.upright()
                examples[patient] = Example(scan.voxels, mask.voxels, scan.spacing)
        sources = manifest.column("source_split")
    patients = np.array(list(examples))
    if name == "wsss4luad":
        tested = set(patients[sources == ("val" if swap else "test")])
    else:
        tested = set(patients[np.random.default_rng(0).permutation(len(patients))[: len(patients) // 4]])
    return (
        {patient: example for patient, example in examples.items() if patient not in tested},
        {patient: example for patient, example in examples.items() if patient in tested},
    )


def trained(folder: Path, examples: list[Example], minutes: float, plain: bool = False) -> Segmenter:
    """Train, unless the folder already holds the result."""
    if not folder.exists():
        plan = make_plan("ct" if examples[0].mask.ndim == 3 else "histology", examples)
        torch.manual_seed(0)
        network = PlainUNet(plan) if plain else IterativeUNet(plan)
        cases = [Case.of(example, plan) for example in examples]
        trainer = UnetTrainer(network, plan, cases, 0, CPU, **({"refined_share": 0.0} if plain else {}))
        trainer.train(Budget(60 * minutes, clock=time.process_time), folder.with_suffix(".checkpoints"))
        segmenter = Segmenter(plan, weights_of(network), {"steps": trainer.steps}, device="cpu")
        (segmenter if plain else segmenter.with_unaided_limit(examples)).save(folder)
    return Segmenter.load(folder, "cpu")


def at_one_millimetre(example: Example) -> Example:
    shape = shape_at(example.mask.shape, example.spacing, (1, 1, 1))
    return Example(resize(example.image, shape), resize(example.mask, shape, above=0.5), np.ones(3))


def off_centre(example: Example) -> Example:
    """Without the first 20 mm of rows and columns, which puts the crop's middle 14 mm from the lesion's."""
    kept = (slice(None), *(slice(round(20 / step), None) for step in example.spacing[1:]))
    return Example(example.image[kept], example.mask[kept], example.spacing)


def method(refiner: Refiner, marked: bool = True) -> Callable[[Example], Outline]:
    def outline(example: Example) -> Outline:
        point = assumed_point(refiner.plan, example.mask.shape, example.spacing) if marked else None
        return outline_array(refiner, example.image, example.spacing, point)

    return outline


def ball(radius: float) -> Callable[[Example], Outline]:
    def outline(example: Example) -> Outline:
        axes = (
            (np.arange(n) - (n - 1) / 2) * step
            for n, step in zip(example.mask.shape, example.spacing, strict=True)
        )
        return Outline(sum(axis**2 for axis in np.ix_(*axes)) <= radius**2, 0)

    return outline


def score(outline: Callable[[Example], Outline], examples: list[Example]) -> pd.DataFrame:
    rows = []
    for example in examples:
        found, truth = outline(example), example.mask
        rows.append(
            {
                "dice": dice(found.mask, truth),
                "hd95": hausdorff_95(found.mask, truth, example.spacing),
                "passes": found.passes,
                "tumour": truth.any(),
                "shared": (found.mask & truth).sum(),
                "total": found.mask.sum() + truth.sum(),
            }
        )
    return pd.DataFrame(rows)


def whole_scans(segmenter: Segmenter) -> None:
    """The real scans that are more than a crop. The phantom's tumour is longer than any training crop."""
    formats = DATA / "imaging/formats"
    for image, mask in (("ibsi_ct/dicom", "ibsi_ct/seg.dcm"), ("chest/scan.nii.gz", "chest/mask.nii.gz")):
        scan = read_scan(formats / image)
        truth = read_mask(formats / mask, scan)
        inside = scan.position(np.argwhere(truth))
        middle = inside.mean(axis=0)[None]
        marks = {
            "point": middle,
            "box": np.array([inside.min(axis=0), inside.max(axis=0)]),
            "row and column swapped": scan.position(scan.index(middle)[:, [0, 2, 1]]),
        }
        for how, marked in marks.items():
            found = segmenter.outline_scan(scan, marked)
            refused = objections(scan, found, marked, segmenter.plan) if found.mask.any() else "empty"
            print(f"{image}, {how}: Dice {dice(found.mask, truth):.2f}; refused: {refused or 'no'}")
    elsewhere = np.random.default_rng(0).permutation(np.argwhere((scan.voxels > -950) & ~truth))[:40]
    passed = 0
    for point in scan.position(elsewhere)[:, None]:
        found = segmenter.outline_scan(scan, point)
        wrong = found.mask.any() and dice(found.mask, truth) < 0.5
        passed += wrong and not objections(scan, found, point, segmenter.plan)
    print(f"Of {len(elsewhere)} other points in the chest, {passed} give a wrong outline that is not refused")


def refusals(segmenter: Segmenter, examples: list[Example]) -> None:
    scores = []
    for example in examples:
        scan = Volume.aligned(example.image, tuple(example.spacing))
        found = segmenter.outline_scan(scan)
        if not found.mask.any() or objections(scan, found, None, segmenter.plan):
            scores.append(round(dice(found.mask, example.mask), 2))
    print(f"Refused {len(scores)} of {len(examples)} held-out tumours, whose Dice was {scores}")


def compare(name: str, minutes: float, keep: Path, swap: bool, with_peer: bool) -> None:
    training, tested = (list(part.values()) for part in split(name, swap))
    stem = f"{name}-swapped" if swap else name
    ours = trained(keep / stem, training, minutes)
    runs = {
        "iterative": (method(ours.refiner), tested),
        "first pass only": (method(replace(ours.refiner, most_passes=1)), tested),
        "mirrored passes, no feedback": (
            method(Refiner(WithoutFeedback(ours.refiner.network), ours.plan)),
            tested,
        ),
    }
    print(f"{stem}: {len(training)} to train, {len(tested)} to test; {minutes:g} CPU minutes")
    print(f"steps: {ours.summary['steps']}")
    if with_peer:
        plain = trained(keep / f"{stem}-plain", training, minutes, plain=True)
        peer = PlainUNet(plain.plan).eval()
        load_weights(peer, plain.weights)
        refiner = Refiner(peer.to(quickest_precision(CPU)), plain.plan)
        runs["plain MONAI U-Net, mirrored passes"] = (method(refiner), tested)
        runs["plain MONAI U-Net"] = (method(replace(refiner, most_passes=1)), tested)
        print(f"steps of the plain U-Net: {plain.summary['steps']}")
    if name in BALL_RADIUS_MM:
        runs["fixed ball"] = (ball(BALL_RADIUS_MM[name]), tested)
        runs["iterative, lesion not marked"] = (method(ours.refiner, marked=False), tested)
    if name == "nsclc":
        runs["iterative, scans at 1 mm"] = (method(ours.refiner), list(map(at_one_millimetre, tested)))
        runs["iterative, crop off centre"] = (method(ours.refiner), list(map(off_centre, tested)))
    print("| Method | Mean Dice | Against iterative (95%) | With tumour | Pooled | Median HD95 | Passes |")
    scores = {title: score(*run) for title, run in runs.items()}
    for title, each in scores.items():
        gain = (each.dice - scores["iterative"].dice).dropna()
        print(
            f"| {title} | {each.dice.mean():.3f} | {gain.mean():+.3f} ± {1.96 * gain.sem():.3f} "
            f"| {each.dice[each.tumour].mean():.3f} | {2 * each.shared.sum() / each.total.sum():.3f} "
            f"| {each.hd95.median():.1f} | {each.passes.mean():.1f} |"
        )
    if name == "nsclc":
        whole_scans(ours)
        refusals(ours, tested)
    empty = scores["iterative"].query("not tumour")
    print(
        f"Without tumour: {len(empty)}, of which {empty.dice.notna().sum()} got a false outline and score 0"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=SETS)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--swap", action="store_true", help="wsss4luad: train on test, and test on val")
    parser.add_argument("--keep", type=Path, help="keep the trained networks here, and use any already there")
    parser.add_argument("--alone", action="store_true", help="leave out the plain U-Net")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        compare(
            arguments.name,
            arguments.minutes,
            arguments.keep or Path(scratch),
            arguments.swap,
            not arguments.alone,
        )
