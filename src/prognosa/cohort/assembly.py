"""Joining a cohort's tables by patient, whether they come from files or from frames."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from prognosa.cohort.columns import Part
from prognosa.cohort.comparators import Comparator, read_comparator
from prognosa.cohort.descriptions import described_columns, description_problems
from prognosa.cohort.endpoints import Endpoint
from prognosa.cohort.findings import Findings, about_patients
from prognosa.cohort.genes import read_gene_sets
from prognosa.cohort.identifiers import id_key
from prognosa.cohort.joint_leaks import joint_leak_problems
from prognosa.cohort.kinds import kind_of
from prognosa.cohort.leaks import leak_problems
from prognosa.cohort.limits import within_memory
from prognosa.cohort.manifest import locate
from prognosa.cohort.modality import Modality, Table
from prognosa.cohort.outcomes import Targets, in_design_of, read_label, read_outcome, spare_columns
from prognosa.cohort.patients import PatientRows, find_patients, join_ids, patient_rows
from prognosa.cohort.repeats import repeat_problems
from prognosa.cohort.selection import select_rows
from prognosa.cohort.spec import CohortSpec, FileSpec, ModalitySpec, OutcomeSpec
from prognosa.cohort.strata import find_strata, require_usable
from prognosa.cohort.tables.cells import column_key
from prognosa.cohort.tables.matrix import Matrix
from prognosa.cohort.tables.sheet import Sheet
from prognosa.support.errors import InputError, listing, suggestion
from prognosa.support.notes import Note, private
from prognosa.support.wording import counted
from prognosa.survival.outcome import Outcome

Built = TypeVar("Built")
File = TypeVar("File", Targets, Part)


class Tables(Protocol):
    """Where the tables that a cohort names come from. Other paths start from `folder`."""

    folder: Path

    def sheet(self, spec: FileSpec, id_column: str) -> Sheet: ...

    def matrix(self, spec: ModalitySpec, id_column: str) -> Matrix: ...


def has_values(table: Table) -> np.ndarray:
    """Which rows are not wholly blank."""
    present = ~np.isnan(table.numbers[:, :8]).all(axis=1)
    present[~present] = ~np.isnan(table.numbers[~present]).all(axis=1)
    for cells in table.text.values():
        present[~present] = cells[~present].astype(bool)
    return present


def _spread(values: np.ndarray, positions: np.ndarray, patients: int) -> np.ndarray:
    spread = np.full(patients, {"O": None, "b": False}.get(values.dtype.kind, np.nan), dtype=values.dtype)
    spread[positions] = values
    return spread


def _given_order(positions: list[np.ndarray], patients: int) -> np.ndarray:
    """The patients as the first file that has them all lists them, or else as they first appear."""
    listed = np.concatenate(sorted(positions, key=lambda places: len(places) < patients))
    first, entries = np.empty(patients, int), np.arange(len(listed))
    first[listed[::-1]] = entries[::-1]
    return listed[first[listed] == entries]


class Assembly:
    """Reads every table even after a problem, so that all problems are reported together."""

    def __init__(self, spec: CohortSpec, tables: Tables, findings: Findings, *, training: bool) -> None:
        self.spec, self.tables, self.findings, self.training = spec, tables, findings, training
        self.folder = tables.folder
        self._rows: dict[tuple[object, ...], PatientRows] = {}
        self._unchosen: set[str] = set()

    def id_column(self, spec: FileSpec) -> str:
        return spec.id or self.spec.id

    def rows(self, spec: FileSpec, findings: Findings | None = None) -> PatientRows:
        findings = findings or self.findings
        key = (spec.file, spec.sheet, spec.id, spec.decimal, spec.where)
        if key not in self._rows:
            id_column, found = self.id_column(spec), Findings()
            whole = self.tables.sheet(spec, id_column)
            rows = patient_rows(select_rows(whole, spec.where, self.training), id_column, found)
            if self.training and spec is self.spec.outcome and spec.where:
                self.set_aside(patient_rows(whole, id_column, Findings()), rows)
            findings.notes += found.notes
            findings.problems += found.problems
            if found.problems:
                return rows
            self._rows[key] = rows
        return self._rows[key]

    def set_aside(self, everyone: PatientRows, chosen: PatientRows) -> None:
        """The outcome's `where` says who is in the study, since the other files may lack its columns."""
        absent = np.flatnonzero(find_patients(chosen.ids, everyone.ids) < 0)
        if unchosen := list(dict.fromkeys(everyone.ids[row] for row in absent)):
            self._unchosen = set(map(id_key, unchosen))
            finding = f"{chosen.sheet.source}: where leaves out {counted(len(unchosen), 'patient')}"
            self.findings.notes.append(about_patients(finding, unchosen, kind="not_chosen"))

    def in_study(self, file: File) -> File:
        if not self._unchosen:
            return file
        return file.take(np.flatnonzero([id_key(name) not in self._unchosen for name in file.ids]))

    def unused_columns(self, parts: Iterable[Part], targets: list[Targets]) -> Iterator[Targets]:
        """What `columns` or `exclude` passes over, since it may be a stratum, a site or a subgroup."""
        used = [name for part in parts for name in part.table.columns]
        covered = {target.source for target in targets if self.training}
        for rows in self._rows.values():
            if rows.sheet.source not in covered and (spare := spare_columns(rows, used)):
                merged = rows.merged.sheet
                columns = dict(zip(merged.header, merged.columns, strict=True))
                yield Targets(merged.source, rows.ids, {}, {name: columns[name] for name in spare})

    def targets(self) -> list[Targets]:
        """For prediction, these files only add their patients, and nothing in them is a problem."""
        findings = self.findings if self.training else Findings()
        targets = []
        for spec in (self.spec.outcome, self.spec.label):
            if spec is None:
                continue
            with findings.gathering(), within_memory(spec.file):
                rows = self.rows(spec, findings)
                if not self.training:
                    targets.append(Targets(rows.sheet.source, rows.ids, {}, spare_columns(rows, [])))
                elif isinstance(spec, OutcomeSpec):
                    targets.append(read_outcome(rows, spec, findings))
                else:
                    targets.append(read_label(rows, spec, findings))
        return targets

    def matrix(self, spec: ModalitySpec) -> Matrix:
        if spec.where:
            raise InputError(f"{spec.name} is a matrix, so it takes no where. Put that in [outcome].")
        return self.tables.matrix(spec, self.id_column(spec))

    def target_columns(self, spec: ModalitySpec) -> list[str]:
        outcome, label = self.spec.outcome, self.spec.label
        targets = [label.column] if label and (label.file, label.sheet) == (spec.file, spec.sheet) else []
        if outcome and (outcome.file, outcome.sheet) == (spec.file, spec.sheet):
            targets += outcome.columns
        elif outcome and outcome.strata:
            targets.append(outcome.strata)
        for other in self.spec.secondary_outcome:
            targets += other.columns * ((other.file, other.sheet) == (spec.file, spec.sheet))
        return targets

    def secondary_outcomes(self, ids: np.ndarray, main: Outcome | None) -> Iterator[Outcome]:
        """They add no patient to the cohort, and share the main outcome's strata and entry."""
        for number, spec in enumerate(self.spec.secondary_outcome if self.training else (), 1):
            with self.findings.gathering(), within_memory(spec.file):
                # Who lacks one still trains, so the notes on blank outcomes do not apply.
                found = read_outcome(self.rows(spec), spec, Findings(self.findings.problems))
                places = find_patients(ids, found.ids)
                if not (ours := places >= 0).any():
                    raise InputError(
                        f"{found.source}, of secondary outcome {number}, has none of the cohort's patients. "
                        "Use the same identifiers in every file."
                    )
                values = {
                    key: _spread(part[ours], places[ours], len(ids)) for key, part in found.values.items()
                }
                outcome = replace(Outcome(**values), other_death=None)
                yield outcome if main is None else in_design_of(main, outcome)

    def without_comparators(self, spec: ModalitySpec) -> ModalitySpec:
        """A table that holds a comparator too does not learn from it, unless its `columns` name it."""
        shared = [each for each in self.spec.comparator if (each.file, each.sheet) == (spec.file, spec.sheet)]
        if not shared or spec.columns is not None or kind_of(spec.kind).needs_patients:
            return spec
        names = [name for each in shared for name in each.columns if self.rows(spec).sheet.has(name)]
        return replace(spec, exclude=(*spec.exclude, *names))

    def comparators(self, ids: np.ndarray) -> dict[str, Comparator]:
        found: dict[str, Comparator] = {}
        for spec in self.spec.comparator if self.training else ():
            with self.findings.gathering(), within_memory(spec.file):
                if spec.name in found:
                    raise InputError(f'Two comparators are named "{spec.name}". Rename one.')
                found[spec.name] = read_comparator(self.rows(spec), spec, ids, self.findings)
        return found

    def headings(self) -> list[str]:
        return [name for rows in self._rows.values() for name in rows.sheet.header]

    def strata_cells(self, ids: np.ndarray, column: str) -> np.ndarray:
        """The column as the first table that has it gives it, whether or not a modality uses it."""
        cells = np.full(len(ids), None, dtype=object)
        rows = next((rows for rows in self._rows.values() if rows.sheet.has(column)), None)
        if rows is not None:
            places = find_patients(ids, rows.ids)
            cells[places[places >= 0]] = rows.sheet.text(column)[places >= 0]
        elif self.training and not self.findings.problems:
            raise InputError(
                f'No table has the column "{column}", for strata. {suggestion(column, self.headings())}'
            )
        return cells

    def modality(self, spec: ModalitySpec, part: Part, positions: np.ndarray) -> Modality:
        folder = self.folder
        order = np.argsort(positions, kind="stable")
        if part.images is None:
            order = order[has_values(part.table)[order]]
        in_order = part.table.numbers.flags.c_contiguous and np.array_equal(order, np.arange(len(positions)))
        table = part.table if in_order else part.table.take(order)
        gene_sets = {}
        if spec.gene_sets:
            with self.findings.gathering():
                gene_sets = read_gene_sets(locate(folder, spec.gene_sets), spec.gene_sets)
        encoder = spec.encoder
        if encoder and locate(folder, encoder).is_dir():
            encoder = str(locate(folder, encoder))
        return Modality(
            name=spec.name,
            kind=spec.kind,
            rows=positions[order],
            table=Table(table.columns, table.number_columns, np.ascontiguousarray(table.numbers), table.text),
            source=part.source,
            burden=spec.burden if isinstance(spec.burden, float) else None,
            requires=spec.requires,
            gene_sets=gene_sets,
            min_coverage=spec.min_coverage,
            images=None if part.images is None else part.images[order],
            segmenter=locate(folder, spec.segmenter) if spec.segmenter else None,
            encoder=encoder,
            microns_per_pixel=spec.microns_per_pixel,
            normalise_stains=spec.normalise_stains,
            allow=spec.allow,
            described=described_columns(self.spec.column, table.columns, part.units),
        )

    def review_overlap(self, files: list[Targets | Part], positions: list[np.ndarray], targets: int) -> None:
        """Files that share no patient are almost always keyed differently, as samples against patients."""
        anchor = np.concatenate(positions[: max(targets, 1)])
        for file, places in list(zip(files, positions, strict=True))[max(targets, 1) :]:
            unmatched = np.flatnonzero(~np.isin(places, anchor))
            if len(unmatched) and len(unmatched) == len(places) and len(anchor):
                (self.findings.problems if self.training else self.findings.notes).append(
                    Note(
                        f"{file.source} shares no patient with {files[0].source}",
                        private(f": it has {listing(file.ids, 2)}, against {listing(files[0].ids, 2)}"),
                        ". Use the same identifiers in every file.",
                        kind="no_shared_patient",
                        caution=f"No patient is in both {file.source} and {files[0].source}.",
                    )
                )
            elif len(unmatched) and targets and self.training:
                self.findings.notes.append(
                    about_patients(
                        f"{file.source}: {counted(len(unmatched), 'patient')} not in {files[0].source}, "
                        "left out of training",
                        [file.ids[entry] for entry in unmatched],
                        kind="no_outcome",
                    )
                )

    def cohort(self, build: Callable[..., Built], name: str) -> Built:
        """`build` is the `Cohort` class, which is above this module because `Cohort.from_frames` calls it."""
        targets = self.targets()
        parts: dict[str, Part] = {}
        for spec in sorted(self.spec.modality, key=lambda spec: kind_of(spec.kind).needs_patients):
            with self.findings.gathering(spec.name), within_memory(spec.file):
                kind = kind_of(spec.kind)
                earlier: list[Targets | Part] = [*targets, *parts.values()] if kind.needs_patients else []
                parts[spec.name] = kind.read(
                    self, self.without_comparators(spec), {name for file in earlier for name in file.ids}
                )
        targets = [self.in_study(target) for target in targets]
        parts = {name: self.in_study(part) for name, part in parts.items()}
        specs = [spec for spec in self.spec.modality if spec.name in parts]
        files: list[Targets | Part] = [*targets, *(parts[spec.name] for spec in specs)]
        if not files:
            self.findings.refuse_problems()
        ids, positions = join_ids([file.ids for file in files])
        self.review_overlap(files, positions, len(targets))
        id_rank = _given_order([*positions[len(targets) :], *positions[: len(targets)]], len(ids))
        place = np.empty_like(id_rank)
        place[id_rank] = np.arange(len(ids))
        positions = [place[ranks] for ranks in positions]
        values: dict[str, np.ndarray] = {}
        annotations: dict[str, np.ndarray] = {}
        features = {name for part in parts.values() for name in part.table.number_columns}
        for target, places in reversed(list(zip(targets, positions, strict=False))):
            values |= {key: _spread(column, places, len(ids)) for key, column in target.values.items()}
            annotations |= {
                key: _spread(column, places, len(ids)) for key, column in target.annotations(features).items()
            }
        label = values.pop("label", None)
        declared, in_order = self.spec.outcome, ids[id_rank]
        for unused in self.unused_columns(parts.values(), targets):
            if not (found := unused.annotations(unused.spare)):
                continue
            ours = (places := find_patients(in_order, unused.ids)) >= 0
            for key, cells in found.items():
                spread = _spread(cells[ours], places[ours], len(ids))
                earlier_cells = annotations.get(key, spread)
                annotations[key] = np.where(earlier_cells.astype(bool), earlier_cells, spread)
        if declared and declared.strata:
            with self.findings.gathering():
                if column_key(declared.strata) not in map(column_key, annotations):
                    annotations[declared.strata] = self.strata_cells(in_order, declared.strata)
                if values and not self.findings.problems:
                    values["strata"] = find_strata(declared.strata, len(ids), annotations)
                    require_usable(values["strata"][~np.isnan(values["months"])], declared.strata)
        outcome = Outcome(**values) if values else None
        secondary_outcomes = tuple(self.secondary_outcomes(in_order, outcome))
        modalities = {}
        for spec, places in zip(specs, positions[len(targets) :], strict=True):
            modalities[spec.name] = self.modality(spec, parts.pop(spec.name), places)
            others = secondary_outcomes if kind_of(spec.kind).clinical else ()
            self.findings.problems += leak_problems(modalities[spec.name], outcome, label, spec.allow, others)
            if outcome is not None:
                self.findings.problems += kind_of(spec.kind).leaks(modalities[spec.name], outcome, spec)
        comparators = self.comparators(in_order)
        if self.training and not self.findings.problems:
            read = list(modalities.values())
            self.findings.problems += description_problems(self.spec, read, self.headings())
            self.findings.problems += joint_leak_problems(read, outcome)
            if not self.spec.distinct_patients:
                self.findings.problems += repeat_problems(in_order.tolist(), place, read, outcome, label)
        if not len(ids):
            self.findings.problems.append(f"{listing(file.source for file in files)}: there are no patients.")
        self.findings.refuse_problems()
        return build(
            ids=in_order,
            modalities=modalities,
            outcome=outcome,
            label=label,
            annotations=annotations,
            name=self.spec.name or name,
            endpoint=Endpoint.of_spec(declared) if declared else Endpoint(),
            strata_column=declared.strata if declared else None,
            simulated=self.spec.simulated,
            notes=tuple(dict.fromkeys(self.findings.notes)),
            description=self.spec.description,
            id_rank=id_rank,
            secondary_outcomes=secondary_outcomes,
            comparators=comparators,
        )
