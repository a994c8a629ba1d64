"""Who is tested when: stratified folds, folds that keep groups together, or the user's own."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from prognosa.cohort.cohort import Cohort
from prognosa.cohort.findings import Findings, about_patients
from prognosa.cohort.patients import find_patients, patient_rows
from prognosa.cohort.tables.cells import value_key
from prognosa.cohort.tables.files import read_table
from prognosa.cohort.tables.numbers import parse_number
from prognosa.evaluation.columns import column_names, find_column, find_site, group_numbers
from prognosa.support.errors import InputError, listing, suggestion
from prognosa.support.notes import Note, Phrase, option
from prognosa.support.wording import counted

DEFAULT_FOLDS = 5
MOST_REPEATS = 100
FEWEST_TESTED = 2
# scikit-learn marks such patients with -1.
NEVER_TESTED = ("train", "training", "-1")
# Folds still hold sites out if so few patients are in another fold than their site.
STRAY_SHARE = 0.05
UNLISTED = Phrase("listed_only=True", terminal="--listed-only", report="--listed-only")


@runtime_checkable
class Splitter(Protocol):
    """Any of scikit-learn's, such as `KFold(5)`."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterable[tuple[np.ndarray, np.ndarray]]: ...

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int: ...


FoldsChoice = int | str | os.PathLike[str] | Splitter


@dataclass(frozen=True)
class Fold:
    """`train` and `test` are positions in the cohort. Repeats count from 1."""

    repeat: int
    name: int | str
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Folds(Sequence[Fold]):
    """`description` completes "assessed by ..."."""

    folds: tuple[Fold, ...]
    description: str
    notes: tuple[str, ...] = ()
    group_by: str | None = None

    def __len__(self) -> int:
        return len(self.folds)

    def __getitem__(self, position):  # type: ignore[no-untyped-def]
        return self.folds[position]

    @property
    def tested(self) -> np.ndarray:
        return np.unique(np.concatenate([fold.test for fold in self.folds]))

    def reordered(self, order: np.ndarray) -> "Folds":
        """The same folds for `cohort.take(order)`."""
        place = np.argsort(order)
        moved = (replace(f, train=np.sort(place[f.train]), test=np.sort(place[f.test])) for f in self.folds)
        return replace(self, folds=tuple(moved))

    def shared(self, groups: np.ndarray, listed_only: bool = False) -> np.ndarray:
        """The patients who train in a fold that tests others of their group. `groups` has -1 for a blank."""
        shared, listed = np.zeros(len(groups), dtype=bool), np.isin(np.arange(len(groups)), self.tested)
        for fold in self.folds:
            shared[fold.train] |= np.isin(groups[fold.train], groups[fold.test])
        return shared & (groups >= 0) & (listed | (not listed_only))

    @cached_property
    def widening(self) -> float:
        """By how much a cross-validated difference varies more than resampling its patients shows.

        A chance pattern shared by two folds counts twice: each fold trains the model that the other
        tests. That can double the variance, in proportion to the training patients who are also tested.
        """
        tested = self.tested
        shares = [np.isin(fold.train, tested).mean() for fold in self.folds if len(fold.train)]
        return float(np.sqrt(1 + np.mean(shares))) if shares else 1.0


def make_folds(
    cohort: Cohort,
    folds: FoldsChoice = DEFAULT_FOLDS,
    repeats: int = 1,
    seed: int = 0,
    group_by: str | None = None,
    listed_only: bool = False,
) -> Folds:
    """Split the patients who have an outcome or a label; the others are in no fold.

    `folds` is a number, the path of a folds file, a splitter, or a column such as "site", which is short for
    five folds with `group_by` that column. With `listed_only`, those whom a file leaves out do not train.
    """
    if not 1 <= repeats <= MOST_REPEATS:
        raise InputError(f"Repeats is {repeats}. Give a number from 1 to {MOST_REPEATS}.")
    if listed_only and not (isinstance(folds, str | os.PathLike) and Path(folds).is_file()):
        raise InputError(
            Note(option("listed_only"), " is for a folds file. Give one as ", option("folds"), ".")
        )
    if isinstance(folds, Splitter):
        return _from_splitter(cohort, folds, repeats, group_by)
    if isinstance(folds, str) and folds.strip().lstrip("-").isdecimal():
        folds = int(folds)
    if not isinstance(folds, int | np.integer | str | os.PathLike):
        raise InputError(f"Folds is {folds!r}. Give a whole number, a folds file, a column or a splitter.")
    if isinstance(folds, str | os.PathLike):
        if Path(folds).is_file():
            if group_by is not None:
                raise InputError(
                    Note(
                        "A folds file already says who is tested together. Leave out ",
                        option("group_by"),
                        ".",
                    )
                )
            return _from_file(cohort, Path(folds), repeats, listed_only)
        if group_by is not None or find_column(cohort, str(folds)) is None:
            raise InputError(f'Folds is "{folds}", which is not a number, a file, or a column to group by.')
        folds, group_by = DEFAULT_FOLDS, str(folds)
    return _drawn(cohort, int(folds), repeats, seed, group_by)


def _drawn(cohort: Cohort, count: int, repeats: int, seed: int, group_by: str | None) -> Folds:
    usable = cohort.id_order[cohort.trainable[cohort.id_order]]
    most = len(usable) // FEWEST_TESTED
    if most < 2:
        raise InputError(
            f"{cohort.name} has {counted(len(usable), 'patient')} with an outcome: too few to split."
        )
    if not 2 <= count <= most:
        raise InputError(
            f"Folds is {count}. With {len(usable)} patients, give 2 to {most}: "
            "patients are compared within a fold."
        )
    rng, notes = np.random.default_rng(seed), list[str]()
    strata = _strata(cohort)[usable]
    if group_by is None:
        assignments = [_deal(strata, count, rng) for _ in range(repeats)]
        kind = "stratified"
    else:
        groups, notes = _groups(cohort, group_by, usable)
        if groups.max() + 1 < count:
            count = groups.max() + 1
            notes.append(f"{group_by} has only {count} values, so each is a fold.")
        events = strata >= 0 if cohort.outcome is None else cohort.outcome.event[usable]
        assignments = [_pack(groups, events, count, rng) for _ in range(repeats)]
        kind = f"grouped by {group_by}"
    folds = tuple(
        Fold(repeat, number + 1, usable[assigned != number], usable[assigned == number])
        for repeat, assigned in enumerate(assignments, start=1)
        for number in range(count)
    )
    repeated = f", repeated {repeats} times" if repeats > 1 else ""
    return Folds(folds, f"{count}-fold cross-validation, {kind}{repeated}", tuple(notes), group_by)


def _from_splitter(cohort: Cohort, splitter: Splitter, repeats: int, group_by: str | None) -> Folds:
    """It splits the patients in the order given. A fold that tests somebody again starts a new repeat."""
    name, everyone = type(splitter).__name__, np.arange(len(cohort))
    if repeats > 1:
        raise InputError(f"{name} fixes the folds. Leave out repeats, and use one such as RepeatedKFold.")
    groups, notes = (None, []) if group_by is None else _groups(cohort, group_by, everyone)
    try:
        splits = list(splitter.split(everyone[:, None], _strata(cohort), groups))
    except ValueError as error:
        raise InputError(
            f"{name} cannot split {cohort.name}: {error} Groups are given as group_by."
        ) from error
    others = "others" if groups is None else f"others, of another {group_by}"
    folds: list[Fold] = []
    repeat, number, tested = 1, 0, np.zeros(len(cohort), dtype=bool)
    for split in splits:
        train, test = (rows[cohort.trainable[rows]] for rows in (everyone[part] for part in split))
        shared = np.isin(test, train) if groups is None else np.isin(groups[test], groups[train])
        if shared.any() or not len(train) or len(test) < FEWEST_TESTED:
            raise InputError(
                f"Each fold of {name} must test {FEWEST_TESTED} or more patients with an outcome, and "
                f"train on {others}. Choose another splitter."
            )
        if tested[test].any():
            repeat, number, tested = repeat + 1, 0, np.zeros_like(tested)
        number, tested[test] = number + 1, True
        folds.append(Fold(repeat, number, train, test))
    return Folds(
        tuple(folds), f"the {counted(len(folds) // repeats, 'fold')} of {name}", tuple(notes), group_by
    )


def _strata(cohort: Cohort) -> np.ndarray:
    strata = np.zeros(len(cohort), dtype=int)
    if cohort.label is not None:
        strata += pd.factorize(cohort.label, sort=True)[0] + 1
    if cohort.outcome is not None:
        strata += (strata.max() + 1) * np.where(cohort.outcome.known, cohort.outcome.event, 2)
    return strata


def _deal(strata: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Shuffle each stratum and deal it round the folds, going on where the last one stopped.

    scikit-learn could, but importing it takes as long as a whole evaluation of a TCGA cohort.
    """
    assigned = np.empty(len(strata), dtype=int)
    assigned[np.lexsort((rng.random(len(strata)), strata))] = np.arange(len(strata)) % count
    return assigned


def _groups(cohort: Cohort, name: str, usable: np.ndarray) -> tuple[np.ndarray, list[str]]:
    column = find_column(cohort, name)
    if column is None:
        raise InputError(
            f'{cohort.name} has no column "{name}" to group by. {suggestion(name, column_names(cohort))}'
        )
    groups = group_numbers(column.take(usable))
    blank = int((groups < 0).sum())
    if groups.max() < 1:
        raise InputError(f"{name} has fewer than two values, so it cannot group folds. Choose another.")
    notes = [f"The {counted(blank, 'patient')} with a blank {name} form one group."] if blank else []
    return groups + bool(blank), notes


def _pack(groups: np.ndarray, events: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Give each group, roughly largest first, to the fold with the least share of patients and events."""
    load = np.bincount(groups) / len(groups) + np.bincount(groups, events) / max(events.sum(), 1)
    filled, fold_of = np.zeros(count), np.empty(len(load), dtype=int)
    for group in np.argsort(-load * rng.uniform(0.5, 1.5, len(load))):
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += load[group]
    return fold_of[groups]


def _from_file(cohort: Cohort, path: Path, repeats: int, listed_only: bool) -> Folds:
    findings = Findings()
    assignments = _read_assignments(cohort, path, findings)
    findings.refuse_problems()
    if repeats > 1 and len(assignments) > 1:
        raise InputError(Note(f"{path} has repeats of its own, so leave out ", option("repeats"), "."))
    usable, folds = np.flatnonzero(cohort.trainable), []
    for repeat, key in enumerate(sorted(assignments, key=_natural) * repeats, start=1):
        names = np.array([assignments[key].get(patient) for patient in usable.tolist()], dtype=object)
        distinct = sorted(
            (name for name in set(names) - {None} if name.lower() not in NEVER_TESTED), key=_natural
        )
        numbered = all(name.isdecimal() for name in distinct)
        for name in distinct:
            inside = names == name
            trains = ~inside & (pd.notna(names) | (not listed_only))
            folds.append(Fold(repeat, int(name) if numbered else name, usable[trains], usable[inside]))
    if not folds:
        raise InputError(
            f"{path} gives a fold to no patient of {cohort.name} who has an outcome. Check the file."
        )
    if any(not len(fold.train) for fold in folds):
        raise InputError(
            f"{path} puts every patient in one fold, so nobody is left to train on. Use two or more."
        )
    if max(len(fold.test) for fold in folds) < FEWEST_TESTED:
        raise InputError(
            f"{path} has one patient a fold, but patients are compared within a fold. Use fewer folds."
        )
    if lonely := [fold.name for fold in folds if len(fold.test) < FEWEST_TESTED]:
        findings.notes.append(
            f"{path.name} has one patient in fold {listing(lonely)}. Check for a mistyped fold."
        )
    described = (
        f"the {counted(len(folds), 'fold')} of {path.name}" + ", without unlisted patients" * listed_only
    )
    described += f", trained with {repeats} seeds" * (repeats > 1)
    return _with_sites(cohort, Folds(tuple(folds), described, tuple(findings.notes)), path)


def _with_sites(cohort: Cohort, folds: Folds, path: Path) -> Folds:
    """A file that holds sites out does not do so for the patients whom it leaves unlisted."""
    if (site := find_site(cohort)) is None or (groups := group_numbers(site)).max() < 1:
        return folds
    if folds.shared(groups, listed_only=True).sum() > STRAY_SHARE * len(folds.tested):
        return folds
    if not (unlisted := int(folds.shared(groups).sum() - folds.shared(groups, listed_only=True).sum())):
        return replace(folds, group_by=site.name)
    said = (
        f"{path.name} holds each {site.name} out, but {counted(unlisted, 'patient')} whom it does not list "
        f"trained the folds that test their own {site.name}."
    )
    note = Note(said, " Leave them out with ", UNLISTED, ".", kind="unlisted_train", caution=said)
    return replace(folds, notes=(*folds.notes, note))


def _natural(name: str) -> tuple[int, str]:
    return len(name), name


def _read_assignments(cohort: Cohort, path: Path, findings: Findings) -> dict[str, dict[int, str]]:
    """For each repeat, the fold of each listed patient, by position in the cohort."""
    rows = patient_rows(read_table(path, expected=["patient_id", "fold"]), "patient_id", findings)
    names = rows.sheet.text("fold")
    repeats = rows.sheet.text("repeat") if rows.sheet.has("repeat") else ["1"] * len(names)
    positions = find_patients(cohort.ids, rows.ids).tolist()
    assignments: dict[str, dict[int, str]] = {}
    spellings: dict[str, str] = {}
    for row, (patient, name, repeat) in enumerate(zip(positions, names, repeats, strict=True)):
        if name is None or repeat is None:
            findings.problems.append(
                f"{rows.where(row, 'fold' if name is None else 'repeat')} is blank. Fill it in, or remove "
                "the row to have the patient always train."
            )
        elif patient >= 0:
            number = parse_number(name)
            name = f"{number:g}" if number is not None else spellings.setdefault(value_key(name), name)
            if (earlier := assignments.setdefault(value_key(repeat), {}).setdefault(patient, name)) != name:
                findings.problems.append(
                    f"{rows.where(row)} is in fold {name}, and earlier in fold {earlier}. Keep one of them."
                )
    strangers = list(dict.fromkeys(name for name, at in zip(rows.ids, positions, strict=True) if at < 0))
    if not assignments and strangers:
        findings.problems.append(
            f"No patient of {path} ({listing(strangers, 3)}) is in {cohort.name} ({listing(cohort.ids, 3)}). "
            "Use the same identifiers in both."
        )
    elif strangers:
        findings.notes.append(
            about_patients(
                f"{path.name} lists {counted(len(strangers), 'patient')} not in the cohort",
                strangers,
                kind="unknown_patient",
            )
        )
    return assignments
