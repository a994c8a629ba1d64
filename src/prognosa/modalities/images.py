"""CT and histology as modalities: each patient's images become a row of numbers and an array for networks."""

from __future__ import annotations

import logging
import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd

from prognosa.cohort.cohort import Cohort
from prognosa.cohort.columns import Part
from prognosa.cohort.kinds import Kind, Source, kind_of
from prognosa.cohort.manifest import locate, manifest_of
from prognosa.cohort.modality import ImageFile, Modality, Table
from prognosa.cohort.spec import ModalitySpec
from prognosa.features.checks import review_measurements
from prognosa.features.preprocessor import Preprocessor
from prognosa.imaging.batches import attempt_all, grouped
from prognosa.imaging.cache import trim_cache
from prognosa.imaging.reader import ImageReader, Pooled
from prognosa.imaging.unet.segmenter import SEEN_NOTE, Segmenter
from prognosa.support.errors import InputError
from prognosa.support.notes import UNUSABLE, Note, option
from prognosa.support.wording import counted

log = logging.getLogger(__name__)

CAUSES_SHOWN = 5

Witness = Callable[[str, str, Pooled], None]
_witness: ContextVar[Witness | None] = ContextVar("witness", default=None)


@contextmanager
def witnessing(witness: Witness) -> Iterator[None]:
    """Inside the block, `witness` is shown each modality, patient and their pictures as they are read."""
    token = _witness.set(witness)
    try:
        yield
    finally:
        _witness.reset(token)


def suited(reader: ImageReader, modality: Modality) -> ImageReader:
    """For another cohort's images: with its scanner's scale, and its segmenter if the model has none."""
    if modality.microns_per_pixel != reader.microns_per_pixel:
        reader = replace(reader, microns_per_pixel=modality.microns_per_pixel)
    if reader.segmenter is None and modality.segmenter is not None:
        reader = replace(reader, segmenter=segmenter_of(modality))
    return reader


def measured(
    reader: ImageReader,
    modality: Modality,
    ids: np.ndarray,
    pixels: bool,
    trained: Preprocessor | None = None,
) -> tuple[Modality, list[str]]:
    """The modality measured, less the patients whose images cannot be used, and notes on them.

    `pixels` also extracts what networks read. `trained` is what a model knows of such images.
    """
    notes: list[Note] = []
    if modality.extracted is None or (pixels and not modality.extracted.size and modality.images is not None):
        if modality.images is None or modality.kind != reader.kind:
            raise InputError(
                f"{modality.name} is a {reader.kind} modality in the model. "
                f'Give it kind = "{reader.kind}" and a manifest.'
            )
        modality = _read(suited(reader, modality), modality, ids, pixels, notes)
    elif trained is None:
        return modality, []
    if len(modality.rows):
        reasons = image_kind(reader.kind).screen(reader, modality, trained)
        lost = [(patient, Note(why)) for patient, why in zip(ids[modality.rows], reasons, strict=True) if why]
        notes += grouped(lost, modality.name, lost=True)
        modality = modality.keep(reasons == "") if lost else modality
    return modality, list(notes)


def _read(
    reader: ImageReader, modality: Modality, ids: np.ndarray, pixels: bool, notes: list[Note]
) -> Modality:
    began, witness, found = time.time(), _witness.get(), []
    rows = list(zip(ids[modality.rows], patients_files(modality), strict=True))
    work = partial(reader.pooled, pixels, witness is not None)
    attempts = attempt_all(work, rows, f"Reading {modality.name}", notes, modality.name)
    for each, (patient, _) in zip(attempts, rows, strict=True):
        if witness is not None and each.result is not None:
            witness(modality.name, patient, each.result)
        found.append(each.result and replace(each.result, readings=()))
    trim_cache(since=began)
    kept = list(filter(None, found))
    modality = modality.keep(np.array([each is not None for each in found], dtype=bool))
    table = pd.DataFrame([each.values for each in kept], index=range(len(kept)), dtype=float)
    return replace(
        modality, table=Table.from_frame(table), extracted=np.array([each.extracted for each in kept])
    )


def segmenter_of(modality: Modality, device: str = "auto") -> Segmenter | None:
    segmenter = None if modality.segmenter is None else Segmenter.load(modality.segmenter, device)
    if segmenter is not None and segmenter.plan.kind != modality.kind:
        raise InputError(
            Note(
                f"The segmenter {modality.segmenter} outlines {segmenter.plan.kind}, but {modality.name} is "
                f"{modality.kind}. Train one with ",
                option("kind", modality.kind),
                ".",
            )
        )
    return segmenter


class ImageKind(Kind[Preprocessor]):
    """Images are measured before any folds are made, by a reader that learns nothing from outcomes.

    `options` are what may come with one uploaded image. With `series`, several files make one image.
    """

    entry = "image"
    options: ClassVar[tuple[str, ...]]
    series: ClassVar[bool] = False

    @abstractmethod
    def reader(self, modality: Modality, device: str) -> ImageReader: ...

    @abstractmethod
    def pixel_shape(self, trained: Preprocessor) -> tuple[int, ...]:
        """Of what a network reads of one patient, besides the measurements."""

    @abstractmethod
    def screen(self, reader: ImageReader, modality: Modality, trained: Preprocessor | None) -> np.ndarray:
        """For each measured patient, why the measurements cannot be used; empty where they can."""

    def read(self, source: Source, spec: ModalitySpec, patients: Collection[str]) -> Part:
        manifest = manifest_of(source.rows(spec), locate(source.folder, spec.file).parent)
        if source.training:  # At prediction, the image reader names the file and goes on without it.
            source.findings.problems += manifest.absent_files()
        return manifest.by_patient()

    def review(self, trained: Preprocessor, modality: Modality, ids: np.ndarray) -> list[str]:
        return review_measurements(trained, modality, ids)

    def describe(self, modality: Modality) -> str:
        files = [file for images in patients_files(modality) for file in images]
        masks = sum(file.mask is not None for file in files)
        return f"{counted(len(files), 'image')}, {masks:,} with a mask"


def image_kind(name: str) -> ImageKind:
    kind = kind_of(name)
    assert isinstance(kind, ImageKind)
    return kind


def patients_files(modality: Modality) -> list[tuple[ImageFile, ...]]:
    return [] if modality.images is None else list(modality.images)


def read_images(
    cohort: Cohort, device: str = "auto", pixels: bool = True
) -> tuple[Cohort, dict[str, ImageReader]]:
    """The cohort with its images measured, and their readers. Notes are logged, and kept in the cohort."""
    modalities, readers, notes = dict(cohort.modalities), {}, []
    for name, modality in cohort.modalities.items():
        if modality.images is not None:
            readers[name] = image_kind(modality.kind).reader(modality, device)
            modalities[name], found = measured(readers[name], modality, cohort.ids, pixels)
            notes += found
    for note in notes:
        log.warning("%s", note)
    return replace(cohort, modalities=modalities, notes=(*cohort.notes, *notes)), readers


def image_cautions(read: Cohort) -> list[str]:
    """What a report on these images must say. It names no patient and no file."""
    notes = list(map(Note, read.notes))
    found = [note.worded("report") for note in notes if note.kind == UNUSABLE]
    if len(found) > CAUSES_SHOWN:
        found[CAUSES_SHOWN:] = [
            f"More images could not be used, for {counted(len(found) - CAUSES_SHOWN, 'other reason')}."
        ]
    if any(note.kind == SEEN_NOTE.kind for note in notes):
        found.append(
            "The segmenter was trained on some of the tested patients' images, so what those add may be "
            "overstated. Use a segmenter that was trained on other patients."
        )
    return found
