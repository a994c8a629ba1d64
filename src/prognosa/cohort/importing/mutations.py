"""Lists of mutations, as one row a patient: mutated, tested and not mutated, or blank if not tested.

[MAF] github.com/NCI-GDC/gdc-docs, docs/Data/File_Formats/MAF_Format.md
[cBioPortal] github.com/cBioPortal/cbioportal, docs/File-Formats.md, "Mutation Data" and "Gene Panel Data"
[Xena] github.com/ucscXena/gitbookdocs, overview-of-features/visual-spreadsheet/mutation-columns.md
"""

from __future__ import annotations

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from prognosa.cohort.genes import repair_symbol
from prognosa.cohort.importing.study import Download
from prognosa.cohort.tables.cells import column_key, is_missing, tidy
from prognosa.cohort.tables.delimited import open_delimited
from prognosa.support.errors import InputError, listing
from prognosa.support.wording import counted

MOST_GENES = 50
LEAST_SHARE_MUTATED = 0.03
GENE = ("hugo_symbol", "gene")
EFFECT = ("variant_classification", "effect")
MAF_SAMPLE = ("tumor_sample_barcode", "sample", "sample_id")
_POSITION = (("start_position", "start"), ("tumor_seq_allele2", "alt"))

# What leaves the protein unchanged: the classes that [cBioPortal] filters and RNA, with the Sequence Ontology
# terms that [Xena] and vcf2maf (github.com/mskcc/vcf2maf, GetVariantClassification) put in those classes.
# Both portals count a change in a splice region.
_SILENT = re.compile(
    r"silent|igr|rna|[35]'?_?(prime_)?(utr|flank).*|synonymous.*|(stop|start)_retained.*|incomplete_terminal.*"
    r"|intron.*|inte?r(a)?genic.*|(up|down)stream.*|promoter|(nmd|nc|coding)_transcript.*|non_?coding.*"
    r"|exon_variant|mature_mirna.*|regulatory_region.*|tf_binding.*|tfbs.*|transcript_amplification"
    r"|feature_(elongation|truncation)|splice_(polypyrimidine_tract|donor_region|donor_5th_base).*"
)
_UPSTREAM = re.compile(r"5'?_?flank|upstream.*|promoter")
# [cBioPortal] does not load the first three. The others say that the call was withdrawn or never made.
_NOT_MUTATIONS = {"none", "loh", "wildtype", "uncalled", "redacted", "invalid"}


@dataclass
class Mutations:
    """`changed` has each tested sample, with the gene of each distinct change to a protein.

    `seen` has the genes in which a sample has any variant at all, and `cases` the GDC's `case_id`.
    """

    changed: dict[str, dict[int, str]] = field(default_factory=dict)
    seen: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    cases: dict[str, str] = field(default_factory=dict)

    def add(self, other: Mutations, names: Mapping[str, str] | None = None) -> None:
        """Take the samples that this lacks, under new `names`. Those given one name become one sample."""
        earlier = set(self.changed)
        for sample, changes in other.changed.items():
            if (name := (names or {}).get(sample, sample)) not in earlier:
                self.changed.setdefault(name, {}).update(changes)
                self.seen[name] |= other.seen[sample]


@cache
def changes_protein(effect: str, tert: bool = False) -> bool:
    """A change in TERT's promoter counts too, as in [cBioPortal]. So does an effect that is not stated.

    >>> changes_protein("synonymous_variant;NMD_transcript_variant"), changes_protein("stop_gained")
    (False, True)
    """
    terms = re.split(r"\s*[;&,|]\s*", effect.lower().replace(" ", "_").replace("\N{PRIME}", "'"))
    terms = [term.strip("_") for term in terms]
    return not all(map(_SILENT.fullmatch, terms)) or (tert and any(map(_UPSTREAM.fullmatch, terms)))


def read_mutations(
    path: Path, sample_columns: Sequence[str] = MAF_SAMPLE, filtered: Collection[str] = ()
) -> Mutations:
    """A MAF, or Xena's list. `filtered` are further effects that the study itself leaves out."""
    file = open_delimited(path, path.name, (*EFFECT, *GENE))
    keys = [column_key(name) for name in file.header]
    wanted = (
        sample_columns,
        GENE,
        EFFECT,
        ["mutation_status"],
        ["validation_status"],
        ["case_id"],
        *_POSITION,
    )
    places = [next((keys.index(name) for name in names if name in keys), len(keys)) for names in wanted]
    # Xena's lists need not give effects. A MAF that lacks them has not been annotated yet.
    if len(keys) in places[: 3 if "tumor_sample_barcode" in keys else 2]:
        raise InputError(
            f"{path.name} needs the columns Hugo_Symbol, Variant_Classification and Tumor_Sample_Barcode. "
            "Download it again."
        )
    found, needed = Mutations(), max(place for place in places[:3] if place < len(keys))
    pick, blanks, tidied = itemgetter(*places), [""] * (len(keys) + 1), lru_cache(2**16)(tidy)
    for number, cells in file.records:
        *words, start, allele = pick(cells + blanks[len(cells) :])
        sample, gene, effect, status, validation, case = map(tidied, words)
        if len(cells) <= needed and (gene or not sample):
            raise InputError(file.too_short(number, cells))
        if is_missing(sample):
            continue
        # A row without a gene or a real mutation still shows that the sample was tested.
        changes = found.changed.setdefault(sample, {})
        if case:
            found.cases[sample] = case
        if (is_missing(gene) and gene != "UNK") or start == "-1" or not (symbol := repair_symbol(gene)):
            continue
        found.seen[sample].add(symbol := sys.intern(symbol))
        if effect in filtered or not _NOT_MUTATIONS.isdisjoint((status.lower(), validation.lower())):
            continue
        if changes_protein(effect, symbol == "TERT"):
            # One variant has a row for each aliquot or transcript in which it was called.
            changes[hash((symbol, start, allele)) if start.isdigit() else number] = symbol
    return found


def _coverage(
    found: Mutations, panel_of: Mapping[str, str], panels: Mapping[str, set[str]], notes: list[str]
) -> dict[str, set[str]]:
    """Each panel's genes. For one whose file is absent, those in which any of its samples has a variant."""
    inferred: dict[str, set[str]] = {name: set() for name in panel_of.values() if name not in panels}
    for sample, name in panel_of.items():
        if name in inferred:
            inferred[name] |= found.seen[sample]
    if inferred:
        notes.append(
            f"No gene panel file describes {listing(sorted(inferred))}. A gene counts as tested on such a "
            "panel only if one of its samples has a variant there. To be exact, add the panel files."
        )
    return {**panels, **inferred}


def add_mutations(
    study: Download,
    found: Mutations,
    source: str,
    panel_of: Mapping[str, str] | None = None,
    panels: Mapping[str, set[str]] | None = None,
) -> None:
    """A column for each often mutated gene. A sample that `panel_of` lacks had every gene tested."""
    samples = list(found.changed)
    chosen = {
        patient: samples[at] for patient, at in study.samples.choose(samples, source, study.notes).items()
    }
    if not chosen:
        return
    panel_of = panel_of or {}
    sizes = Counter(panel_of.get(sample) for sample in chosen.values())
    covers: Mapping[str, set[str]] = panels or {}
    if len(sizes) > 1:
        covers = _coverage(found, panel_of, covers, study.notes)
    genes_of = {patient: list(found.changed[sample].values()) for patient, sample in chosen.items()}
    carriers = Counter(gene for genes in genes_of.values() for gene in set(genes))

    def tested(gene: str, panel: str | None) -> bool:
        return panel is None or panel not in covers or gene in covers[panel]

    def is_common(gene: str) -> bool:
        among = sum(size for panel, size in sizes.items() if tested(gene, panel))
        return among > 0 and carriers[gene] >= max(LEAST_SHARE_MUTATED * among, 2)

    kept = sorted(filter(is_common, carriers), key=lambda gene: (-carriers[gene], gene))[:MOST_GENES]
    # Otherwise the count would tell the size of a patient's panel.
    shared = {gene for gene in carriers if all(tested(gene, panel) for panel in sizes)}
    unmutated = {panel: [0 if tested(gene, panel) else np.nan for gene in kept] for panel in sizes}
    rows = [
        [
            sum(gene in shared for gene in genes),
            *(1 if gene in hit else other for gene, other in zip(kept, others, strict=True)),
        ]
        for patient, genes in genes_of.items()
        for hit, others in [(set(genes), unmutated[panel_of.get(chosen[patient])])]
    ]
    study.mutations = pd.DataFrame(rows, index=list(chosen), columns=["mutation_count", *kept])
    study.notes.append(
        f"{source}: kept the count of mutations and the {len(kept)} most often mutated of "
        f"{len(carriers):,} genes."
    )
    if len(shared) < len(carriers):
        study.notes.append(
            f"{source}: a gene is blank where the sample's panel lacks it, and mutation_count is of the "
            f"{counted(len(shared), 'mutated gene')} that every panel has."
        )
