"""Finished folds of a long run, kept on disk until it succeeds, so that a stopped run can resume."""

import hashlib
import logging
import pickle
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from time import monotonic, time
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from prognosa.cohort.cohort import Cohort
from prognosa.evaluation.arms import Arm
from prognosa.evaluation.folds import Fold
from prognosa.models.forecast import Forecast
from prognosa.support.cache import cache_folder
from prognosa.support.errors import InputError
from prognosa.support.notes import Note, worded
from prognosa.support.state import from_state, load_state, save_state, to_state
from prognosa.support.version import __version__

# A run shorter than this is as quick to repeat as to resume, and writes nothing.
WORTH_KEEPING_SECONDS = 2.0
KEPT_SECONDS = 7 * 24 * 3600
KIND, FORMAT_VERSION = "fold", 1

log = logging.getLogger(__name__)
_used: ContextVar[set[Path] | None] = ContextVar("checkpoints_used", default=None)


@contextmanager
def resumable() -> Iterator[None]:
    """Folds finished in the block stay on disk if it fails, and go when the outermost such block succeeds."""
    if _used.get() is not None:
        yield
        return
    used: set[Path] = set()
    token = _used.set(used)
    try:
        yield
    finally:
        _used.reset(token)
    for folder in used:
        shutil.rmtree(folder, ignore_errors=True)


def _code_version() -> str:
    """The release, and the source itself, which may have been edited since."""
    digest = hashlib.sha256(__version__.encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _content_key(content: object) -> str:
    """joblib's hash would walk every identifier and word in Python, for longer than a small run's fits."""
    digest = hashlib.sha256()
    pickle.dump(content, SimpleNamespace(write=digest.update), protocol=5)
    return digest.hexdigest()


def _nameless(note: str, ids: np.ndarray) -> dict[str, Any]:
    """In a report's words, with its patients as places in the fold."""
    facts = Note(note)
    return {
        "words": worded(note, "report"),
        "places": np.flatnonzero(pd.Index(ids).isin(facts.patients)).tolist(),
        **{name: getattr(facts, name) for name in ("kind", "modality", "column", "caution")},
    }


def _named(ids: np.ndarray, words: str, places: list[int], **facts: Any) -> Note:
    return Note(words, patients=ids[places], **facts)


class Checkpoint:
    """The folds of one cohort, keyed by its content, the model, its settings, the split and the version."""

    def __init__(self, cohort: Cohort, seed: int, device: str) -> None:
        self._inputs = (cohort, seed, device)
        self._root = cache_folder() / "folds"
        # Hashing a cohort takes a moment, which this much of the key nearly always saves.
        self._prefix = hashlib.sha256(repr((cohort, seed)).encode()).hexdigest()[:8]
        self._started = monotonic()
        self._waiting: list[tuple[Arm, Fold, Forecast]] = []
        self._writable = True

    @cached_property
    def _run_key(self) -> str:
        return _content_key((*self._inputs, _code_version()))

    def _folder(self, arm: Arm, fold: Fold) -> Path:
        digest = hashlib.sha256(repr((self._run_key, arm, fold.repeat, len(fold.train))).encode())
        if arm.priors:
            digest.update(
                _content_key(
                    [(prior.estimator.state(), to_state(prior.preprocessors)) for prior in arm.priors]
                ).encode()
            )
        digest.update(np.concatenate([fold.train, fold.test]).tobytes())
        return self._root / f"{self._prefix}-{digest.hexdigest()[:32]}"

    def _claim(self, folder: Path) -> None:
        if (used := _used.get()) is not None:
            used.add(folder)

    @cached_property
    def _any_kept(self) -> bool:
        """Also clears away runs that nobody resumed: forecasts are patient data."""
        for folder in self._root.glob("*-*"):
            with suppress(OSError):
                if time() - folder.stat().st_mtime > KEPT_SECONDS:
                    shutil.rmtree(folder)
        return any(self._root.glob(f"{self._prefix}-*"))

    def find(self, arm: Arm, fold: Fold) -> Forecast | None:
        if not arm.learner.built_in or not self._any_kept or not (folder := self._folder(arm, fold)).is_dir():
            return None
        self._claim(folder)
        try:
            saved = load_state(folder, KIND, FORMAT_VERSION)
        except (InputError, OSError):
            return None
        ids = self._inputs[0].ids[fold.test]
        notes = tuple(_named(ids, **note) for note in saved["notes"])
        return replace(from_state(Forecast, {**saved["forecast"], "ids": ids}), notes=notes)

    def keep(self, arm: Arm, fold: Fold, forecast: Forecast) -> None:
        if not arm.learner.built_in:  # Its code is not ours, so no key could tell that it had changed.
            return
        self._waiting.append((arm, fold, forecast))
        if not self._writable or monotonic() - self._started < WORTH_KEEPING_SECONDS:
            return
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            while self._waiting:
                arm, fold, forecast = self._waiting.pop()
                self._claim(folder := self._folder(arm, fold))
                state = {
                    "forecast": to_state(replace(forecast, ids=np.empty(0), notes=())),
                    "notes": [_nameless(note, forecast.ids) for note in forecast.notes],
                }
                save_state(folder, KIND, FORMAT_VERSION, state, working=True)
        except (OSError, InputError) as error:
            self._writable = False
            log.warning("Finished folds cannot be kept (%s), so a stopped run would start again.", error)
