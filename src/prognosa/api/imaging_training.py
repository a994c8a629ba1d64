"""Training a segmenter from a manifest of images and masks."""

from __future__ import annotations

import logging
import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
import pandas as pd

from prognosa.cohort.manifest import Manifest, read_manifest
from prognosa.cohort.modality import ImageFile
from prognosa.imaging.batches import attempt_all
from prognosa.imaging.cache import digest_of, files_behind, key_of
from prognosa.imaging.examples import read_example
from prognosa.imaging.scores import dice, hausdorff_95
from prognosa.imaging.slides import check_scale
from prognosa.imaging.unet.plan import Example, ImageKind, make_plan
from prognosa.imaging.unet.segmenter import SEEN_DIGITS, Segmenter, lesion_point, outline_array
from prognosa.support import layouts
from prognosa.support.cache import cache_folder
from prognosa.support.errors import InputError, require, suggestion
from prognosa.support.notes import Note, option
from prognosa.support.output import atomic_folder, csv_text, forcing
from prognosa.support.progress import track
from prognosa.support.wording import counted

log = logging.getLogger(__name__)

MOST_TIME_FOR_SCORING = 0.25
LEAST_TIME_FOR_TRAINING = 0.25


@dataclass(frozen=True)
class TrainedSegmenter:
    """What `train_segmenter` returns. As text, it is a summary of the scores.

    Attributes
    ----------
    segmenter : Segmenter
        For `segment`.
    scores : DataFrame
        A row for each held-out image, with `dice` and `hausdorff_95`.
    """

    segmenter: Segmenter
    scores: pd.DataFrame

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write the segmenter, and `scores` as held_out.csv.

        Parameters
        ----------
        folder
            Where to write them.
        force
            Also replace files there that Prognosa did not write, or that were edited since.
        """
        with forcing(force), atomic_folder(folder, layouts.SEGMENTER) as staged:
            self.segmenter.save(staged)
            (staged / "held_out.csv").write_text(csv_text(self.scores), encoding="utf-8")

    def __str__(self) -> str:
        summary = self.segmenter.summary
        steps, patients = counted(summary["steps"], "step"), counted(summary["training_patients"], "patient")
        text = f"Trained for {steps} on {patients}."
        if summary["dice"] is not None:
            text += f" On {summary['held_out_patients']} held-out patients: Dice {summary['dice']:.3f}"
            if summary["hausdorff_95"] is not None:
                unit = "mm" if self.segmenter.plan.kind == "ct" else "pixels"
                text += f", median 95% Hausdorff distance {summary['hausdorff_95']:.1f} {unit}"
            text += "."
        if summary["correctly_empty"] or summary["falsely_outlined"]:
            text += (
                f" Of the images without tumour, {summary['correctly_empty']} were left empty and are not in "
                f"the mean; {summary['falsely_outlined']} got a false outline and score 0."
            )
        return text


def _held_out_patients(manifest: Manifest, held_out: float | str, seed: int) -> set[str]:
    patients = np.array([patient for patient, _ in manifest], dtype=object)
    column, named, value = str(held_out).partition("=")
    if named:
        if (cells := manifest.column(column.strip())) is None:
            raise InputError(
                f'The manifest has no column "{column}". {suggestion(column, manifest.rows.sheet.header)}'
            )
        chosen = np.array([(cell or "").casefold() == value.strip().casefold() for cell in cells])
        if not chosen.any():
            raise InputError(f'No row has "{value}" in {column}. {suggestion(value, filter(None, cells))}')
        return set(patients[chosen])
    share = pd.to_numeric(held_out, errors="coerce")
    if not 0 <= share < 1:
        raise InputError(
            Note(
                option("held_out"),
                f' is "{held_out}". Give a share of the patients, such as 0.2, or COLUMN=VALUE.',
            )
        )
    distinct = sorted(set(patients))
    count = min(math.ceil(share * len(distinct)), len(distinct) - 1)
    return {distinct[at] for at in np.random.default_rng(seed).permutation(len(distinct))[:count]}


def _read(kind: ImageKind, file: ImageFile, notes: list[str]) -> tuple[Example, str]:
    return read_example(kind, file, notes), digest_of(files_behind(file.image))


def _score(segmenter: Segmenter, example: Example) -> dict[str, float]:
    found = outline_array(
        segmenter.refiner, example.image, example.spacing, lesion_point(segmenter.plan, example)
    )
    unit, size = ("mm3" if segmenter.plan.kind == "ct" else "pixels"), example.spacing.prod()
    return {
        "dice": dice(found.mask, example.mask),
        "hausdorff_95": hausdorff_95(found.mask, example.mask, example.spacing),
        f"true_{unit}": example.mask.sum() * size,
        f"outlined_{unit}": found.mask.sum() * size,
        "passes": found.passes,
    }


def _summarise(scores: pd.DataFrame, tested: Sequence[Example]) -> dict[str, Any]:
    by_patient = scores.groupby("patient_id")[["dice", "hausdorff_95"]].mean()
    figures = {"dice": by_patient.dice.mean(), "hausdorff_95": by_patient.hausdorff_95.dropna().median()}
    empty = scores.dice[np.array([not example.mask.any() for example in tested], dtype=bool)]
    return {name: None if pd.isna(value) else float(value) for name, value in figures.items()} | {
        "held_out_patients": len(by_patient),
        "correctly_empty": int(empty.isna().sum()),
        "falsely_outlined": int(empty.notna().sum()),
    }


def train_segmenter(
    manifest: str | Path,
    kind: str,
    *,
    minutes: float = 10.0,
    steps: int | None = None,
    held_out: float | str = 0.2,
    microns_per_pixel: float | None = None,
    seed: int = 0,
    device: str = "auto",
) -> TrainedSegmenter:
    """Train the iterative U-Net, and score it on patients that it never saw. Needs the `imaging` extra.

    After an interruption, the same call carries on from its last checkpoint.

    Parameters
    ----------
    manifest
        A table with `patient_id`, `image` and `mask`.
    kind
        "ct" or "histology".
    minutes
        The time for reading, training and scoring.
    steps
        Train for so many steps instead. The same seed then gives the same weights.
    held_out
        A share of the patients, or "column=value".
    microns_per_pixel
        The scale of the tiles, at which whole slides will be outlined.
    seed
        Fixes every random choice.
    device
        Where networks run: "auto", "cpu" or "cuda".

    Returns
    -------
    TrainedSegmenter

    Examples
    --------
    One step shows the call. A useful segmenter takes minutes.

    >>> import tempfile, prognosa
    >>> from prognosa.imaging.simulation import write_ct_cohort
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = write_ct_cohort(Path(folder), 2)
    ...     print(prognosa.train_segmenter(f"{folder}/manifest.csv", "ct", steps=1, held_out=0))
    Trained for 1 step on 2 patients.
    """
    began = time.monotonic()
    if kind not in get_args(ImageKind):
        raise InputError(f'The kind is "{kind}". {suggestion(kind, get_args(ImageKind))}')
    if not 0 < minutes < math.inf or (steps is not None and steps < 1):
        raise InputError("The minutes, and the steps if given, must be above 0.")
    if microns_per_pixel is not None:
        check_scale(microns_per_pixel)
    listed = read_manifest(manifest)
    rows = [(patient, file) for patient, file in listed if file.mask is not None]
    if not rows:
        raise InputError(
            f'{manifest} names no mask. Add a "mask" column: the U-Net learns from outlined images.'
        )
    if len(rows) < len(listed):
        log.warning("%d rows have no mask, and are left out.", len(listed) - len(rows))
    held = _held_out_patients(listed, held_out, seed)
    require("torch", extra="imaging")
    from prognosa.imaging.unet.patches import Case
    from prognosa.imaging.unet.training import Budget, UnetTrainer, new_network
    from prognosa.imaging.weights import weights_of
    from prognosa.support.devices import choose_device

    chosen, kind = choose_device(device), cast(ImageKind, kind)
    attempts = list(attempt_all(partial(_read, kind), rows, "Reading images"))
    read = [(patient, *each.result) for (patient, _), each in zip(rows, attempts, strict=True) if each.result]
    tested = [(patient, example) for patient, example, _ in read if patient in held]
    # An image listed under two patients is never on both sides.
    held_images = {digest for patient, _, digest in read if patient in held}
    taught = [row for row in read if row[0] not in held and row[2] not in held_images]
    if not taught:
        raise InputError(
            Note(
                "No readable image is left to train on. Add images, or hold out fewer with ",
                option("held_out"),
                ".",
            )
        )
    plan = make_plan(kind, [example for _, example, _ in taught], microns_per_pixel)
    network = new_network(plan, seed)
    trainer = UnetTrainer(network, plan, [Case.of(example, plan) for _, example, _ in taught], seed, chosen)
    reserved = min(
        MOST_TIME_FOR_SCORING * 60 * minutes, trainer.seconds_to_outline([each for _, each in tested])
    )
    left = max(60 * minutes - reserved - (time.monotonic() - began), LEAST_TIME_FOR_TRAINING * 60 * minutes)
    run = [plan, minutes, steps, seed, [(digest, example.mask) for _, example, digest in taught]]
    checkpoints = cache_folder() / "checkpoints" / key_of(run)
    trainer.train(Budget(left, steps), checkpoints)

    seen = tuple(sorted({digest[:SEEN_DIGITS] for *_, digest in taught}))
    segmenter = Segmenter(plan, weights_of(network), {}, seen, device)
    scores = pd.DataFrame(
        [
            {"patient_id": patient} | _score(segmenter, example)
            for patient, example in track(tested, "Scoring")
        ],
        columns=None if tested else ["patient_id", "dice", "hausdorff_95"],
    )
    segmenter = segmenter.with_unaided_limit([example for _, example, _ in taught])
    summary = {
        "steps": trainer.steps,
        "seed": seed,
        "training_patients": len({patient for patient, *_ in taught}),
    }
    shutil.rmtree(checkpoints, ignore_errors=True)
    return TrainedSegmenter(
        replace(segmenter, summary=summary | _summarise(scores, [each for _, each in tested])), scores
    )
