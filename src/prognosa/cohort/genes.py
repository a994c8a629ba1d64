"""Gene symbols, and gene sets from GMT files."""

import re
from pathlib import Path

import numpy as np

from prognosa.cohort.findings import Findings
from prognosa.cohort.tables.cells import is_missing, tidy, without_version
from prognosa.cohort.tables.files import require_file
from prognosa.cohort.tables.text import read_lines
from prognosa.support.errors import InputError, listing
from prognosa.support.wording import counted

_AS_DATE = re.compile(
    r"(\d{1,2})-(mar|sep|dec)(?:-\d{2,4})?|\d{4}-(03|09|12)-(\d\d)(?: 00:00:00)?", re.IGNORECASE
)
_FAMILY = {"mar": "MARCH", "03": "MARCH", "sep": "SEPT", "09": "SEPT", "dec": "DEC", "12": "DEC"}
# The rows of reads without a gene that HTSeq, STAR and featureCounts add, and the end of a GEO table.
_SUMMARY = re.compile(
    r"(?:X?__)?(?:no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(?:unmapped|multimapping|noFeature|ambiguous)|Unassigned_\w+|![a-z_]+_table_end"
    r"|(?i:(?:grand[ _])?totals?(?:[ _](?:counts?|reads))?|library[ _]size|lib\.size)"
)


def gene_key(name: str) -> str:
    """What two spellings of one gene share.

    >>> gene_key("Tp53"), gene_key("ENSG00000141510.17")
    ('TP53', 'ENSG00000141510')
    """
    return without_version(name).upper()


def repair_symbol(symbol: str) -> str | None:
    """Undo a spreadsheet's turning a symbol into a date. None where two genes give that date.

    >>> [repair_symbol(symbol) for symbol in ("2-Sep", "Mar-07", "1-Mar", "TP53")]
    ['SEPT2', 'MARCH7', None, 'TP53']
    """
    if "-" not in symbol:
        return symbol
    date = _AS_DATE.fullmatch(re.sub(r"^(Mar|Sep|Dec)-(\d\d)$", r"\2-\1", symbol))
    if date is None:
        return symbol
    repaired = f"{_FAMILY[(date[2] or date[3]).lower()]}{int(date[1] or date[4])}"
    return {"MARCH1": None, "MARCH2": None, "SEPT15": "SEP15"}.get(repaired, repaired)


def one_column_a_gene(
    symbols: list[str], values: np.ndarray, source: str, findings: Findings
) -> tuple[list[str], np.ndarray]:
    """Repair symbols, drop columns without one, and average a gene's repeats within each patient."""
    columns: dict[str, list[int]] = {}
    spelling: dict[str, str] = {}
    repaired, unnamed, summaries = [], [], []
    for position, symbol in enumerate(symbols):
        if _SUMMARY.fullmatch(symbol):
            summaries.append(symbol)
            continue
        gene = None if is_missing(symbol) and symbol != "UNK" else repair_symbol(symbol)
        if gene is None:
            unnamed.append(symbol or "(blank)")
            continue
        if gene != symbol:
            repaired.append(f"{symbol} as {gene}")
        columns.setdefault(spelling.setdefault(without_version(gene), gene), []).append(position)
    if summaries:
        findings.notes.append(f"{source}: left out {listing(summaries)}: it is a summary, not a gene.")
    if repaired:
        findings.notes.append(
            f"{source}: a spreadsheet turned gene symbols into dates; read {listing(repaired)}."
        )
    if unnamed:
        findings.notes.append(
            f"{source}: left out {counted(len(unnamed), 'gene')} whose symbol is blank or a date that "
            "two genes "
            f"share: {listing(dict.fromkeys(unnamed))}."
        )
    if len(columns) == len(symbols):
        return list(columns), values
    merged = values.take([positions[0] for positions in columns.values()], axis=1)
    repeated = []
    for place, (gene, positions) in enumerate(columns.items()):
        if len(positions) > 1:
            repeats = values[:, positions]
            with np.errstate(invalid="ignore"):
                merged[:, place] = np.nansum(repeats, axis=1) / (~np.isnan(repeats)).sum(axis=1)
            repeated.append(gene)
    if repeated:
        findings.notes.append(
            f"{source}: averaged the repeats of {counted(len(repeated), 'gene')}: {listing(repeated)}."
        )
    return list(columns), merged


def read_gene_sets(path: Path, source: str) -> dict[str, tuple[str, ...]]:
    """A GMT file: on each line a set's name, a description and its genes, separated by tabs."""
    require_file(path, source)
    sets: dict[str, tuple[str, ...]] = {}
    for number, line in read_lines(path, source):
        cells = line.replace('"', "").split("\t", 2)
        if not "".join(cells).strip() or line.startswith("#"):
            continue
        if len(cells) < 3:
            raise InputError(
                f"{source}, line {number} is not a gene set. In a GMT file each line has a name, a "
                "description "
                "and the genes, separated by tabs."
            )
        name, genes = tidy(cells[0]), tuple(dict.fromkeys(tidy(cells[2]).split()))
        if sets.setdefault(name, genes) != genes:
            raise InputError(f'{source}, line {number}: there is already a set named "{name}". Rename one.')
    if not sets:
        raise InputError(f"{source} has no gene sets. Download it again.")
    return sets
