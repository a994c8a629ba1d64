"""Downloads from the Genomic Data Commons: clinical tables, STAR counts and MAFs, Biotab and the TCGA-CDR."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from prognosa.cohort.importing.diagnoses import other_diagnoses, without_diagnoses
from prognosa.cohort.importing.endpoints import numbers_of
from prognosa.cohort.importing.expression import add_patients, is_copy_on_y
from prognosa.cohort.importing.mutations import Mutations, add_mutations, read_mutations
from prognosa.cohort.importing.study import DESCRIBES_TISSUE, Attributes, Download
from prognosa.cohort.tables.cells import tidy
from prognosa.cohort.tables.files import read_table
from prognosa.cohort.tables.sheet import Sheet
from prognosa.support.errors import InputError, listing
from prognosa.support.notes import Note, option
from prognosa.support.progress import track
from prognosa.support.wording import counted

EXPECTED = "clinical.tsv, a sample sheet with STAR counts, a MAF, Biotab files or the TCGA-CDR workbook"
PATIENT_COLUMNS = ("cases.submitter_id", "case_submitter_id", "bcr_patient_barcode", "submitter_id")
_BASELINE = re.compile(
    r"(clinical|exposure|pathology_detail)\b.*\.tsv|.*clinical_patient.*\.txt|tcga.cdr.*\.xlsx"
)
_FOLLOW_UP = re.compile(r"follow_up\b.*\.tsv|.*clinical_follow_up.*\.txt")
_SAMPLE_SHEET = re.compile(r".*sample_sheet.*\.tsv")
_STAR = re.compile(r".*star_gene_counts\.tsv(\.gz)?")
_MAF = re.compile(r".*\.maf(\.gz)?")
_SAMPLES, _ALIQUOTS = re.compile(r"sample\.tsv"), re.compile(r"aliquot\.tsv")
_LATER_TIMEPOINT = r"(?i)recur|relaps|progress|follow|last contact|post (?:initial|adjuvant|secondary)"
# A pathology report that names no diagnosis is taken as the first one's until this day.
FIRST_REPORTS_DAYS = 180


def _clinical(path: Path) -> Sheet:
    sheet = read_table(path, PATIENT_COLUMNS, sheet="TCGA-CDR")
    if len(sheet) > 1 and str(sheet.columns[0][1]).startswith("CDE_ID"):  # Biotab has three header rows.
        sheet = sheet.take(range(2, len(sheet)))
    return sheet


def _of_studied_cancer(study: Download) -> None:
    """Remove what the tables say of a patient's earlier cancers and later recurrences."""
    others: set[str] = set()
    studied: set[str] = set()
    for at, table in enumerate(study.tables):
        rows, ids = other_diagnoses(table), table.column("diagnosis_id")
        if ids is not None and not table.source.lower().startswith("pathology") and not table.follow_up_only:
            others |= set(ids[rows].dropna())
            studied |= set(ids[~rows].dropna())
        if rows.any():
            study.tables[at] = without_diagnoses(table, rows)
    for at, table in enumerate(study.tables):
        if table.source.lower().startswith("pathology"):
            dates = table.frame.reindex(
                columns=["diagnosis_id", "timepoint_category", "days_to_pathology_detail"]
            )
            ids, timepoints, days = (cells.fillna("").astype(str) for _, cells in dates.items())
            late = ~ids.isin(studied).to_numpy() & (numbers_of(days) > FIRST_REPORTS_DAYS).to_numpy()
            later = late | ids.isin(others).to_numpy() | timepoints.str.contains(_LATER_TIMEPOINT).to_numpy()
            study.tables[at] = replace(table, frame=table.frame[~later])
            if later.any():
                study.notes.append(
                    f"{table.source}: left out {counted(int(later.sum()), 'row')} of another diagnosis."
                )


def _add_sample_sheet(study: Download, path: Path) -> dict[str, str]:
    """Each file's tumour sample. A file made from several samples lists them all, with commas."""
    sheet = read_table(path, ["File Name"])
    described = list(filter(sheet.has, DESCRIBES_TISSUE))
    sample_of = {}
    for file, *cells in zip(
        *map(sheet.cells, ["File Name", "Case ID", "Sample ID", *described]), strict=True
    ):
        cases, samples, *words = ([tidy(part) for part in cell.split(",")] for cell in cells)
        if len(set(cases)) > 1:  # The file is of a whole project, and the lists are in no common order.
            continue
        for at, sample in enumerate(samples):
            # "Blood Derived Cancer - Bone Marrow, Post-treatment" is one description.
            own = (parts[at] if len(parts) == len(samples) else " ".join(parts) for parts in words)
            study.samples.add(sample, cases[0], " ".join(own))
        sample_of[tidy(file).removesuffix(".gz")] = min(
            samples, key=lambda name: study.samples.describe(name)[1]
        )
    return sample_of


def _biospecimens(path: Path, *entities: str) -> tuple[Attributes | None, list[list[str]]]:
    """A biospecimen table, and its names for these entities, in either of the GDC's layouts."""
    table = Download().add_table(read_table(path, PATIENT_COLUMNS), PATIENT_COLUMNS)
    if table is None:
        return None, []
    plain = {written: name for name, written in table.written.items()}
    names = [plain.get(f"{entity}s.submitter_id", f"{entity}_submitter_id") for entity in entities]
    return table, table.frame.reindex(columns=names).fillna("").to_numpy().tolist()


def _add_samples(study: Download, path: Path) -> None:
    table, names = _biospecimens(path, "sample")
    if table is not None:
        words = table.frame.reindex(columns=list(DESCRIBES_TISSUE)).fillna("").to_numpy()
        for patient, (sample,), described in zip(table.frame.index, names, words, strict=True):
            study.samples.add(sample, patient, " ".join(described))


def _add_mafs(study: Download, paths: list[Path], sample_of: dict[str, str]) -> None:
    """A MAF names aliquots and, as `case_id`, their patients' UUIDs.

    See github.com/NCI-GDC/gdc-docs, docs/Data/File_Formats/MAF_Format.md. A sample whose own file has no
    rows was tested, and nothing was found.
    """
    patient_of = {
        case: patient
        for table in study.tables
        if (cases := table.column("case_id")) is not None
        for patient, case in cases.items()
    }
    mutated = Mutations()
    for path in paths:
        found = read_mutations(path)
        if (sample := sample_of.get(path.name.removesuffix(".gz"))) and len(found.changed) <= 1:
            found.changed = found.changed or {sample: {}}
            names = dict.fromkeys(found.changed, sample)
        else:
            names = {}
            for aliquot in found.changed:
                if known := study.samples.known.get(sample_of.get(aliquot, "")):
                    study.samples.known[aliquot] = known
                elif patient := patient_of.get(found.cases.get(aliquot, "")):
                    study.samples.add(aliquot, patient, None)
        mutated.add(found, names)
    add_mutations(study, mutated, "MAF")


def read_star_counts(path: Path) -> tuple[list[str], np.ndarray]:
    """The protein-coding genes, and log2(TPM + 1) for each."""
    sheet = read_table(path, ["gene_id"])
    rows = zip(sheet.cells("gene_id"), sheet.cells("gene_type"), strict=True)
    kept = [
        row for row, (gene, kind) in enumerate(rows) if kind == "protein_coding" and not is_copy_on_y(gene)
    ]
    names, (tpm, unread) = sheet.cells("gene_name"), sheet.numbers("tpm_unstranded")
    if unread or not kept or (tpm < 0).any():
        raise InputError(f"{path.name} has no TPM of protein-coding genes. Download it again.")
    return [names[row] for row in kept], np.log2(tpm[kept] + 1).astype(np.float32)


def _add_star_counts(study: Download, paths: list[Path], sample_of: dict[str, str]) -> None:
    sample_of = {
        path.name: sample_of[name] for path in paths if (name := path.name.removesuffix(".gz")) in sample_of
    }
    listed = [path for path in paths if path.name in sample_of]
    if unlisted := [path.name for path in paths if path.name not in sample_of]:
        study.notes.append(
            f"Left out {counted(len(unlisted), 'STAR counts file')} that no sample sheet gives a "
            "patient for: "
            f"{listing(unlisted, 2)}. Add the cart's sample sheet."
        )
    chosen = study.samples.choose([sample_of[path.name] for path in listed], "STAR counts", study.notes)
    genes: list[str] = []
    rows = []
    for position in track(list(chosen.values()), "Reading STAR counts") if chosen else ():
        names, values = read_star_counts(listed[position])
        if genes and names != genes:
            raise InputError(
                f"{listed[position].name} lists other genes than the files before it. Download all "
                "from one release."
            )
        genes = names
        rows.append(values)
    if rows:
        add_patients(study, chosen, genes, np.array(rows), "STAR counts")
        study.notes.append("Expression is log2(TPM + 1) of the protein-coding genes.")


def read_study(files: Sequence[Path], expression: str | None, pool: bool) -> Download:
    study = Download()

    def named(pattern: re.Pattern[str]) -> list[Path]:
        found = [path for path in files if pattern.fullmatch(path.name.lower())]
        study.used.update(found)
        return found

    if expression:
        raise InputError(
            Note("GDC expression comes from every STAR counts file. Leave out ", option("expression"), ".")
        )
    for pattern in (_BASELINE, _FOLLOW_UP):
        for path in named(pattern):
            study.add_table(_clinical(path), PATIENT_COLUMNS, follow_up_only=pattern is _FOLLOW_UP)
    _of_studied_cancer(study)
    # By the name of a file or of an aliquot.
    sample_of: dict[str, str] = {}
    for path in named(_ALIQUOTS):
        sample_of |= {names[0]: names[1] for names in _biospecimens(path, "aliquot", "sample")[1]}
    for path in named(_SAMPLE_SHEET):
        sample_of |= _add_sample_sheet(study, path)
    for path in named(_SAMPLES):
        _add_samples(study, path)
    if counts := named(_STAR):
        _add_star_counts(study, counts, sample_of)
    _add_mafs(study, named(_MAF), sample_of)
    return study
