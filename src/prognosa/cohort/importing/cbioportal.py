"""A cBioPortal study, or the table that its pages give.

Quoted names are sections of github.com/cBioPortal/cbioportal, docs/File-Formats.md.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

from prognosa.cohort.importing.expression import add_expression, scale_rank
from prognosa.cohort.importing.mutations import Mutations, add_mutations, read_mutations
from prognosa.cohort.importing.portal_headings import attribute_of
from prognosa.cohort.importing.sequencing import add_sequencing
from prognosa.cohort.importing.study import Attributes, Download
from prognosa.cohort.importing.vocabulary import Role, describes_later
from prognosa.cohort.tables.cells import is_missing, tidy
from prognosa.cohort.tables.files import read_table
from prognosa.cohort.tables.text import open_text
from prognosa.support.errors import InputError, listing
from prognosa.support.wording import counted

EXPECTED = "data_clinical_patient.txt, data_clinical_sample.txt, an mRNA file or data_mutations.txt"
# Among this many tumours, some have a mutation.
SURELY_MUTATED = 10
Fields = dict[str, str]

# What a file is: by its meta file's type and datatype ("Introduction"), or without one by its usual name.
_KINDS = {
    "clinical": (
        r"CLINICAL (PATIENT|SAMPLE)_ATTRIBUTES",
        r"data_(bcr_)?clinical(?!.*timeline).*|.*clinical_data.*",
    ),
    "timeline": (r"CLINICAL TIMELINE", r"data_timeline.*"),
    "expression": (r"MRNA_EXPRESSION (CONTINUOUS|Z-SCORE)?", r"data_.*(mrna|rna_seq|expression).*"),
    "mutations": (r"MUTATION_EXTENDED .*", r"data_mutations(_extended)?\.(txt|maf)(\.gz)?"),
    "panel matrix": (r"GENE_PANEL_MATRIX .*", r"data_gene_(panel_)?matrix.*"),
}
_NOT_TUMOUR_MRNA = re.compile(r"(?<!ref_)normal(s|_samples)|mirna|outliers")
_WHOLE_EXOME = re.compile(r"w[exg]s|.*whole.?(exome|genome).*", re.IGNORECASE)
_DATES_ENTRY = re.compile(
    r"\A.*(diagnosis|sequenc)|\tsequencing\b|\tdiagnosis(\t?$|\t\t|\tprimary)", re.I | re.M
)
_DESCRIBING = {"cancer_study_identifier", "data_filename", "case_list_ids", "gene_list"}
_TEXT = (".txt", ".tsv", "")


def _top(path: Path, count: int) -> list[str]:
    with open_text(path, path.name) as lines:
        top = [line.rstrip("\r\n") for line in islice(lines, count) if line.strip()]
    if top and top[0].startswith("version https://git-lfs"):
        raise InputError(f"{path.name} is only a Git LFS pointer to the data. Fetch it with: git lfs pull")
    return top


def _comments(path: Path) -> list[str]:
    return list(takewhile(lambda line: line.lstrip('"').startswith("#"), _top(path, 200)))


def _fields(path: Path) -> Fields:
    """The `key: value` lines of a meta file, a case list or a gene panel."""
    pairs = (line.partition(":") for line in _top(path, 100))
    return {key.strip(' "').lower(): value.strip('\t "\r\n') for key, colon, value in pairs if colon}


def _sort_files(
    study: Download, files: Sequence[Path], described: dict[Path, Fields]
) -> dict[str, dict[Path, Fields]]:
    """The data files of each kind, each with its meta file's fields. Those with a meta file come first."""
    by_place = {(path.parent / path.name.removesuffix(".gz")).resolve(): path for path in files}
    metas: dict[Path, Fields] = {}
    absent = []
    for meta, fields in described.items():
        if name := fields.get("data_filename"):
            if path := by_place.get((meta.parent / name.removesuffix(".gz")).resolve()):
                metas[path] = fields
            else:
                absent.append(name)
    if absent:
        study.notes.append(f"The meta files name files that are not here: {listing(absent)}.")

    def is_kind(path: Path, declared: str, usual: str) -> bool:
        if path in metas:
            kind = f"{metas[path].get('genetic_alteration_type')} {metas[path].get('datatype', '')}"
            return bool(re.fullmatch(declared, kind.upper()))
        return path not in described and bool(re.fullmatch(usual, path.name.lower()))

    ordered = sorted(files, key=lambda path: (path not in metas, "supp" in path.name))
    return {
        kind: {path: metas.get(path, {}) for path in ordered if is_kind(path, *patterns)}
        for kind, patterns in _KINDS.items()
    }


def _add_clinical(study: Download, path: Path) -> dict[str, str]:
    """Returns each attribute's description, from the second of the four rows above the header."""
    comments = _comments(path)
    sheet = read_table(path, ["PATIENT_ID", "SAMPLE_ID", "Patient Identifier"])
    if sheet.has("Study ID") or not any(name in sheet.header for name in ("PATIENT_ID", "SAMPLE_ID")):
        sheet = replace(sheet, header=list(map(attribute_of, sheet.header)))
    table = study.add_table(sheet, ["PATIENT_ID"], ["SAMPLE_ID"])
    study.used.add(path)
    if table is None or len(comments) < 2:
        return {}
    descriptions = dict(zip(sheet.header, comments[1].split("\t"), strict=False))
    for name, written in table.written.items():
        if describes_later(written, descriptions.get(written, "")):
            table.roles[name] = Role.UNRECOGNISED
    return descriptions


def _timelines(study: Download, paths: Sequence[Path]) -> list[Attributes]:
    """Only those that can date the diagnosis or the sequencing: the others may have millions of rows."""
    events = Download()
    for path in paths:
        if _DATES_ENTRY.search("\n".join([path.name, *_top(path, 200)])):
            events.add_table(read_table(path, ["PATIENT_ID"]), ["PATIENT_ID"])
            study.used.add(path)
    return events.tables


def _sequenced(path: Path, described: dict[Path, Fields]) -> list[str]:
    """The samples that were tested, whether or not anything was found ("Case Lists")."""
    lists = {place: fields for place, fields in described.items() if "case_list_ids" in fields}
    declared = [
        fields
        for fields in lists.values()
        if fields.get("stable_id", "").endswith("_sequenced")
        or fields.get("case_list_category") == "all_cases_with_mutation_data"
    ] or [fields for place, fields in lists.items() if place.stem.lower().endswith("_sequenced")]
    # The portal reads this comment too: github.com/cBioPortal/cbioportal/issues/7004.
    stated = [
        line.partition(":")[2] for line in _comments(path) if re.match(r'"?# ?sequenced_samples:', line)
    ]
    return " ".join([*(fields["case_list_ids"] for fields in declared), *stated]).replace('"', "").split()


def _panel_of(study: Download, matrices: Sequence[Path], profile: str) -> dict[str, str]:
    """By sample, from the "Gene Panel Matrix file" or else the sample table. NA means no panel."""
    for path in matrices:
        _top(path, 1)
        sheet = read_table(path, ["SAMPLE_ID"])
        if column := next(filter(sheet.has, (profile, "mutations")), None):
            study.used.add(path)
            pairs = zip(map(tidy, sheet.cells("SAMPLE_ID")), map(tidy, sheet.cells(column)), strict=True)
            return {study.samples.named(sample): panel for sample, panel in pairs if not is_missing(panel)}
    for table in study.tables:
        if (panels := table.column("gene_panel", "seq_assay_id")) is not None and "sample_id" in table.frame:
            return {
                sample: panel for sample, panel in zip(table.frame["sample_id"], panels, strict=True) if panel
            }
    return {}


def _add_mutations(
    study: Download, path: Path, meta: Fields, described: dict[Path, Fields], matrices: Sequence[Path]
) -> None:
    listed = [study.samples.named(sample) for sample in _sequenced(path, described)]
    panel_of = _panel_of(study, matrices, meta.get("stable_id", "mutations"))
    filtered = {name.strip() for name in meta.get("variant_classification_filter", "").split(",")} - {""}
    read, found = read_mutations(path, filtered=filtered - {"5'Flank"}), Mutations()
    found.add(read, {name: study.samples.named(name) for name in read.changed})
    if not found.changed and len(listed) >= SURELY_MUTATED:
        raise InputError(
            f"{path.name} has no rows, though {len(listed):,} samples were sequenced. Download it again."
        )
    tested = listed or (list(panel_of) if matrices else [])
    strangers = [name for name in found.changed if name not in study.samples.known]
    if (
        strangers
        and tested
        and len(strangers := sorted(set(strangers) - set(tested))) > len(found.changed) / 2
    ):
        raise InputError(
            f"{path.name} names {counted(len(strangers), 'sample')} that the study does not list, such as "
            f"{strangers[0]}, so its patients would all read as unmutated. Make Tumor_Sample_Barcode match "
            f"SAMPLE_ID, as in {tested[0]}."
        )
    for sample in tested:
        found.changed.setdefault(sample, {})
    if not tested:
        study.notes.append(
            "No case list says which samples were sequenced, so one without a mutation counts as untested."
        )
    if everyone := meta.get("gene_panel"):
        panel_of = dict.fromkeys(found.changed, everyone) | panel_of
    panels = {
        fields.get("stable_id", ""): set(fields["gene_list"].split())
        for fields in described.values()
        if "gene_list" in fields
    }
    targeted = {
        sample: name
        for sample, name in panel_of.items()
        if name in panels or not _WHOLE_EXOME.fullmatch(name)
    }
    add_mutations(study, found, path.name, targeted, panels)
    study.used.add(path)


def read_study(files: Sequence[Path], expression: str | None, pool: bool) -> Download:
    study = Download()
    described = {
        path: fields
        for path in files
        if path.suffix.lower() in _TEXT
        and (
            re.search(r"(^|[_.])meta([_.]|$)|^case|panel", path.name.lower())
            or path.parent.name == "case_lists"
        )
        and not _DESCRIBING.isdisjoint(fields := _fields(path))
    }
    kinds = _sort_files(study, files, described)
    study.used |= set(described)
    if len(folders := {path.parent for path in kinds["clinical"]}) > 1:
        raise InputError(
            f"There are several studies here: {listing(sorted(f.name for f in folders))}. Give one."
        )
    descriptions = [_add_clinical(study, path).get("OS_MONTHS", "") for path in kinds["clinical"]]
    # Some studies count from sequencing, and say so only there: github.com/cBioPortal/datahub/issues/1739.
    from_sequencing = any(
        re.search(r"(since|from)\b[^.]*sequenc", text, re.IGNORECASE) for text in descriptions
    )
    add_sequencing(study, _timelines(study, list(kinds["timeline"])), from_sequencing)
    named = {
        path: f"{path.name} {meta.get('stable_id', '')} {meta.get('datatype', '')}".lower()
        for path, meta in kinds["expression"].items()
    }
    matrices = [path for path in named if not _NOT_TUMOUR_MRNA.search(named[path])]
    if chosen := study.pick(
        sorted(matrices, key=lambda path: (scale_rank(named[path]), path.name)), expression
    ):
        _top(chosen, 1)
        add_expression(study, chosen)
    profiles = sorted(
        kinds["mutations"].items(), key=lambda item: (not item[1], item[1].get("stable_id") != "mutations")
    )
    for path, meta in profiles[:1]:
        _add_mutations(study, path, meta, described, list(kinds["panel matrix"]))
    return study
