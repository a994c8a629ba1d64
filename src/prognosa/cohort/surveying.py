"""A first look at a folder's tables: what each holds, and which column names its patients."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from prognosa.cohort.columns import redcap_columns
from prognosa.cohort.expression import GENE_LIKE
from prognosa.cohort.findings import Findings
from prognosa.cohort.patients import patient_rows, with_row_names
from prognosa.cohort.prose import is_prose
from prognosa.cohort.tables import workbook
from prognosa.cohort.tables.cells import as_texts, categories, column_key
from prognosa.cohort.tables.column import distinct, plain_numbers
from prognosa.cohort.tables.delimited import open_delimited
from prognosa.cohort.tables.files import FRAME_SUFFIXES, read_frame, read_table
from prognosa.cohort.tables.matrix import GENE_COLUMNS
from prognosa.cohort.tables.sheet import Sheet
from prognosa.support.errors import InputError

ID_NAMES = (
    *(
        "bcr_patient_barcode",
        "patient_id",
        "patientid",
        "patient",
        "case_submitter_id",
        "case_id",
        "subject_id",
    ),
    *("subject", "participant_id", "record_id", "mrn", "pid", "id", "study_id", "sample_id", "sample"),
)
MANY_COLUMNS = 2000
_DELIMITED = re.compile(r".*\.(csv|tsv|txt|tab)(\.gz)?")
_NAMED_EXPRESSION = re.compile(
    r"expression|(^|[\W_])(m?rna(seq)?|expr|genes?.counts)($|[\W_])|tpm|fpkm|rsem|transcriptom", re.IGNORECASE
)
_ABOUT_FOLDER = re.compile("readme|licen[cs]e|notice|makefile", re.IGNORECASE)
_NAMED_REPORTS = re.compile(r"report|note|text", re.IGNORECASE)
_FIRST = re.compile(r"clinic|demograph|baseline|patient", re.IGNORECASE)


@dataclass(frozen=True)
class FoundTable:
    """`kind` is table, expression or images. An expression matrix is not read, so it has no `sheet`."""

    file: str
    sheet_name: str | None
    kind: str
    id_column: str | None
    sheet: Sheet | None = None

    @property
    def columns(self) -> list[str]:
        return (
            [name for name in dict.fromkeys(self.sheet.header) if name and name != self.id_column]
            if self.sheet
            else []
        )

    @cached_property
    def reports(self) -> list[str]:
        """The columns that hold reports, or the one that lists their files."""
        if self.sheet is None or self.kind != "table":
            return []
        by_key = {column_key(name): name for name in self.columns}
        if "file" in by_key and any(path.lower().endswith(".txt") for path in self.values(by_key["file"])):
            return [by_key["file"]]
        cells = dict(zip(self.sheet.header, self.sheet.columns, strict=True))
        worded = [name for name in self.columns if plain_numbers(cells[name]) is None]
        return [name for name in worded if column_key(name) == "text" or is_prose(as_texts(cells[name]))]

    @property
    def only_reports(self) -> bool:
        """Whether any other columns describe the reports, as their dates do, and not the patients."""
        named = _NAMED_REPORTS.search(self.sheet_name or self.file)
        return bool(self.reports) and bool(named or self.reports == self.columns)

    @property
    def order(self) -> tuple[bool, bool, int]:
        return not _FIRST.search(self.sheet_name or self.file), self.kind != "table", len(self.columns)

    def values(self, name: str) -> Counter[str]:
        return Counter(filter(None, self.sheet.text(name) if self.sheet else ()))

    def is_numeric(self, name: str) -> bool:
        if self.sheet is None:
            return False
        values, unread = self.sheet.numbers(name)
        return bool((~np.isnan(values)).sum() > len(unread))


def _named_id(header: Sequence[str]) -> str | None:
    by_key = {column_key(name): name for name in header}
    return next((by_key[name] for name in ID_NAMES if name in by_key), None)


def _is_expression(name: str, header: Sequence[str]) -> bool:
    gene_columns = [column_key(column) in GENE_COLUMNS for column in header]
    if (gene_columns[0] and not all(gene_columns)) or len(header) > MANY_COLUMNS:
        return True
    genes = sum(bool(GENE_LIKE.fullmatch(column)) for column in header)
    named = bool(_NAMED_EXPRESSION.search(name))
    return named or (len(header) > 200 and genes > 2 and not re.search("mut|cna|cnv", name, re.IGNORECASE))


def _merged(sheet: Sheet, id_column: str) -> Sheet:
    """One row for each patient, if no filled cells of their rows disagree."""
    rows = patient_rows(sheet, id_column, Findings()).merged
    patient = distinct(rows.ids)[1]
    first = np.unique(patient, return_index=True)[1]
    if len(first) == len(patient):
        return sheet
    of_forms = redcap_columns(sheet.header)
    named = zip(sheet.header, rows.sheet.columns, strict=True)
    answers = (categories(as_texts(column)) for name, column in named if name not in of_forms)
    return (
        rows.sheet.take(first) if all((cells == cells[first[patient]]).all() for cells in answers) else sheet
    )


def _classify(file: str, sheet_name: str | None, sheet: Sheet) -> FoundTable:
    id_column = _named_id(sheet.header)
    if _is_expression(sheet_name or file, sheet.header):
        return FoundTable(file, sheet_name, "expression", id_column)
    if id_column is None and sheet.header and not sheet.header[0] and len(sheet):
        if sum(map(bool, map(GENE_LIKE.fullmatch, as_texts(sheet.columns[0])))) > 2:
            return FoundTable(file, sheet_name, "expression", None)
        sheet = with_row_names(sheet, "patient_id")
    if id_column is None and sheet.header and sheet.header[0]:
        first = sheet.text(sheet.header[0])
        id_column = sheet.header[0] if len(set(first)) == len(first) > 1 else None
    if id_column is None or len(sheet.header) < 2 or not len(sheet):
        raise InputError(f"{sheet.source} has no column that names its patients, or nothing beside it.")
    if sheet.has("fold") and len(sheet.header) <= 3:
        raise InputError(f"{sheet.source} is a folds file, for evaluate.")
    if sheet.has("image"):
        return FoundTable(file, sheet_name, "images", id_column, sheet)
    return FoundTable(file, sheet_name, "table", id_column, _merged(sheet, id_column))


def _sheets(path: Path) -> Iterator[tuple[str | None, Sheet]]:
    """A matrix is known by its header, so its values are not read."""
    suffix = path.suffix.lower()
    if suffix in workbook.SUFFIXES:
        sheets = workbook.read_workbook(path, path.name)
        for name, rows in sheets.items():
            yield (
                name if len(sheets) > 1 else None,
                workbook.table_in(rows, f"{path.name} (sheet {name})", ID_NAMES),
            )
        return
    if suffix in FRAME_SUFFIXES:
        header = [str(name) for name in read_frame(path, path.name, matrix=True).columns]
    elif _DELIMITED.fullmatch(path.name.lower()):
        header = open_delimited(path, path.name, ID_NAMES).header
    else:
        return
    matrix = bool(header) and _is_expression(path.name, header)
    yield None, Sheet(path.name, header, [], []) if matrix else read_table(path, ID_NAMES)


def survey(folder: Path, skipped: list[str]) -> list[FoundTable]:
    """The tables in a folder. Why any other table was passed over goes to `skipped`."""
    tables, of_text = [], []
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.name.startswith(".") and any(path.glob("*.txt")):
            of_text.append(path.name)
        if not path.is_file() or path.name.startswith((".", "~$")):
            continue
        if path.suffix.lower() == ".h5ad":
            tables.append(FoundTable(path.name, None, "expression", None))
        if not path.suffix and not _ABOUT_FOLDER.fullmatch(path.name):
            skipped.append(
                f"{path.name} has no ending to say what it holds. If it is a table, add .csv or .tsv; "
                "for a download from Xena, use prognosa import."
            )
        findings = Findings(problems=skipped)
        with findings.gathering():
            for name, sheet in _sheets(path):
                with findings.gathering():
                    tables.append(_classify(path.name, name, sheet))
    if not any(table.reports for table in tables):
        skipped += [
            f"{name} holds .txt files. If they are reports, list them in a table of patient_id and file."
            for name in of_text
        ]
    # A column that merely has no repeats is an identifier only if it shares patients with a named one.
    named = [table for table in tables if table.sheet and table.id_column and _named_id([table.id_column])]
    patients = {patient for table in named for patient in table.values(str(table.id_column))}
    strangers = [
        t
        for t in tables
        if patients
        and t.sheet
        and not patients & set(t.values(str(t.id_column)))
        and not _named_id([str(t.id_column)])
    ]
    skipped += [f"{table.file} shares no patient with the other tables." for table in strangers]
    return [table for table in tables if not any(table is stranger for stranger in strangers)]


def choose_id(tables: Sequence[FoundTable]) -> str:
    names = Counter(table.id_column for table in tables if table.id_column)
    return names.most_common(1)[0][0] if names else "patient_id"
