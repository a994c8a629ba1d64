"""Downloads are read as their sources define them. The right values are worked out by hand."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prognosa import InputError, import_study
from prognosa.cohort.importing.mutations import changes_protein
from prognosa.cohort.importing.portal_headings import attribute_of
from prognosa.cohort.importing.samples import Samples, Tissue, tissue_named

CASES = Path(__file__).parent / "cases" / "importers"
DAYS = 30.4375
MAF = "Hugo_Symbol|Variant_Classification|Tumor_Sample_Barcode"
BLANK = -1


class Import:
    """A case, with `files` added, replaced, changed by a function or, if None, removed. | is a tab."""

    def __init__(self, tmp_path, case, files=(), **options):
        given = CASES / case / "in"
        texts = {str(path.relative_to(given)): path.read_text() for path in given.rglob("*.*")}
        for name, change in dict(files).items():
            texts[name] = change(texts[name].replace("\t", "|")) if callable(change) else change
        for name, text in texts.items():
            if text is not None:
                (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / "in" / name).write_text(text.replace("|", "\t"))
        self.out, source = tmp_path / "out", case.split("-")[0].replace("cbio", "cbioportal")
        imported = import_study(source, tmp_path / "in", self.out, **options)
        self.cohort, self.notes = imported.cohort, "\n".join(imported.notes)

    def __getitem__(self, name):
        return pd.read_csv(next(self.out.glob(f"{name}.csv*")), index_col=0).fillna(BLANK)

    @property
    def features(self):
        return {name for each in self.cohort.modalities.values() for name in each.table.columns}


@pytest.fixture
def imported(tmp_path):
    return lambda *arguments, **options: Import(tmp_path, *arguments, **options)


def swap(old, new):
    return lambda text: text.replace(old, new)


def with_columns(header, cells):
    """Add columns to a table. `cells` gives a row's from its number."""

    def change(text):
        first, *rows = (line for line in text.splitlines() if not line.startswith("#"))
        return "\n".join([f"{first}|{header}", *(f"{row}|{cells(at)}" for at, row in enumerate(rows))])

    return change


def carriers(count, of=12):
    return [1] * count + [0] * (of - count)


@pytest.mark.parametrize(
    ("case", "table", "column", "right"),
    [
        ("cbio-gene-panel", "mutations", "KMT2B", carriers(4, 6) + [BLANK] * 6),
        ("cbio-gene-panel", "mutations", "mutation_count", [1, 0] * 6),
        ("cbio-genie", "clinical", "age", [50, 55, 60, 53, 58, 51, 56, 61, 54, 59, 52, 57]),
        ("cbio-genie", "outcomes", "os_event", [0, 1] * 6),
        ("cbio-long-barcodes", "mutations", "TP53", carriers(8)),
        ("cbio-long-barcodes", "mutations", "KRAS", carriers(8)),
        ("cbio-meta-filename", "mutations", "TP53", carriers(5)),
        ("cbio-mutation-status", "mutations", "TP53", carriers(3)),
        ("cbio-sequenced-header", "mutations", "TP53", carriers(5)),
        ("cbio-web-tsv", "outcomes", "os_months", list(range(5, 39, 3))),
        ("cbio-web-tsv", "outcomes", "os_event", [0, 1] * 6),
        ("gdc-age-columns", "clinical", "age", [40, 47, 54, 61, 68, 44, 51, 58, 65, 41, 48, 55]),
        ("gdc-cohort-maf", "mutations", "TP53", [1] * 8),
        ("gdc-cohort-maf", "mutations", "KRAS", [0, 1] * 4),
        ("gdc-organoid", "expression", "TP53", [1, 2, 3]),
        (
            "gdc-recurrence-pathology",
            "clinical",
            "lymph_nodes_positive",
            [0, -1, 2, -1, 1, -1, 0, 1, 2, -1, -1, -1],
        ),
        ("xena-aliquot-barcode", "mutations", "TP53", [1] * 8),
        ("xena-aliquot-barcode", "mutations", "KRAS", carriers(4, 8)),
        ("xena-par-y", "expression", "CD99", np.arange(80, 92) / 10),
        ("xena-silent-terms", "mutations", "mutation_count", [1] + [0] * 6 + [1] * 5),
        ("xena-silent-terms", "mutations", "TERT", [0] * 8 + [1] * 4),
    ],
)
def test_each_case_has_its_right_values(imported, case, table, column, right):
    values = imported(case)[table][column]
    np.testing.assert_allclose(values[sorted(values.index, key=lambda name: (len(name), name))], right)


def test_normalised_expression_is_preferred_and_a_meta_file_outranks_a_name(imported):
    assert imported("cbio-meta-filename")["expression"].loc["P00", "G0"] == 2.28
    meta = "genetic_alteration_type: MRNA_EXPRESSION\ndatatype: {}\ndata_filename: {}"
    files = {
        "meta_a.txt": meta.format("Z-SCORE", "data_mrna_seq_tpm.txt"),
        "array_meta.txt": meta.format("CONTINUOUS", "u133.txt"),
        "u133.txt": "Hugo_Symbol|Entrez_Gene_Id|P00-T1|P01-T1\nG0|1|7.5|6\n",
        "data_mutations.txt": f"{MAF}\nKRAS|Missense_Mutation|P00-T1\n",
        "meta_patients.txt": "genetic_alteration_type: CLINICAL\ndatatype: PATIENT_ATTRIBUTES\n"
        "data_filename: people.txt",
        "people.txt": "PATIENT_ID|SEX\nP00|Male\nP01|Female\n",
    }
    study = imported("cbio-meta-filename", files)
    assert study["expression"].loc["P00", "G0"] == 7.5 and {"sex", "TP53"} <= study.features


def test_a_case_list_is_known_by_its_fields(imported):
    files = {
        "case_lists/cases_sequenced.txt": "stable_id: x_custom\ncase_list_ids: P00-T1",
        "case_lists/exomes.txt": "stable_id: x_1\ncase_list_category: all_cases_with_mutation_data\n"
        "case_list_ids: P00-T1|P10-T1",
    }
    assert imported("cbio-meta-filename", files)["mutations"]["TP53"].tolist() == carriers(5, 6)


@pytest.mark.parametrize(
    "files",
    [
        {"data_gene_panel_big.txt": None, "data_gene_panel_small.txt": None},
        {"data_gene_panel_matrix.txt": swap("BIG", "NA")},
        {"data_gene_panel_matrix.txt": swap("BIG", "WES"), "case_lists/cases_sequenced.txt": None},
        {
            "data_gene_panel_matrix.txt": None,
            "data_clinical_sample.txt": with_columns("SEQ_ASSAY_ID", lambda at: "BIG" if at < 6 else "SMALL"),
        },
    ],
)
def test_a_gene_outside_a_samples_panel_is_blank(imported, files):
    assert imported("cbio-gene-panel", files)["mutations"]["KMT2B"].tolist() == carriers(4, 6) + [BLANK] * 6


@pytest.mark.parametrize("spelling", ["TCGA-ZZ-{:04}", "TCGA.ZZ.{:04}.01A", "TCGA-ZZ-{:04}-01B-21D-A111-09"])
def test_a_mutation_finds_its_sample_by_any_form_of_barcode(imported, spelling):
    rows = [f"TP53|Missense_Mutation|{spelling.format(at)}|100" for at in range(3)]
    rows += ["TP53|Missense_Mutation|TCGA-ZZ-0000-01A-11W-A000-08|100"]
    study = imported(
        "cbio-long-barcodes", {"data_mutations.txt": "\n".join([f"{MAF}|Start_Position", *rows])}
    )
    assert study["mutations"].to_dict("list") == {"mutation_count": carriers(3), "TP53": carriers(3)}


@pytest.mark.parametrize(
    ("case", "files", "message"),
    [
        ("cbio-gene-panel", {"data_mutations.txt": swap("-T1", "_tumour")}, "would all read as unmutated"),
        ("cbio-gene-panel", {"data_mutations.txt": MAF}, "has no rows"),
        (
            "cbio-gene-panel",
            {"data_mutations.txt": "version https://git-lfs.github.com/spec/v1\n"},
            "git lfs",
        ),
        (
            "xena-par-y",
            {
                "X.survival.tsv": "sample|OS|OS.time\n"
                + "".join(f"TCGA-ZZ-{n:04}-01|1|{n}.5\n" for n in range(30))
            },
            "may not be in days",
        ),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(imported, case, files, message):
    with pytest.raises(InputError, match=message):
        imported(case, files)


def test_any_pair_of_months_and_status_is_an_endpoint_and_never_a_feature(imported):
    files = {
        "data_clinical_patient.txt": with_columns(
            "NODE_FAILURE_MONTHS|NODE_FAILURE_STATUS|SMOKING_MONTHS|SMOKING_STATUS",
            lambda at: f"{at + 1}|{at % 2}:x|{at % 3}|{'Former' if at % 5 else 'Current'}",
        )
    }
    study = imported("cbio-gene-panel", files, endpoint="NODE_FAILURE")
    assert study.cohort.outcome.months.tolist() == list(range(1, 13))
    assert {name for name in study.features if "_" in name} == {
        "mutation_count",
        "smoking_months",
        "smoking_status",
    }
    with pytest.raises(InputError, match="to os, node_failure"):
        imported("cbio-gene-panel", files, endpoint="efs")


@pytest.mark.parametrize(("endpoint", "first"), [("dfs", 3), ("pfs", 3), ("dss", 5)])
def test_the_web_pages_table_has_every_endpoint(imported, endpoint, first):
    study = imported("cbio-web-tsv", endpoint=endpoint)
    assert study.cohort.outcome.months[0] == first and study.features == {"age", "sex", "stage"}


@pytest.mark.parametrize("folder", ["blca_legacy", "prad_pancan"])
def test_a_real_study_reads_the_same_under_its_display_names(data, tmp_path, folder):
    (path,) = (data / "formats/cbioportal" / folder).iterdir()
    lines = path.read_text().splitlines()
    (web := tmp_path / "x_clinical_data (1).tsv").write_text("\n".join([lines[0][1:], *lines[5:]]))
    ours, theirs = (import_study("cbioportal", each, tmp_path / each.stem).cohort for each in (web, path))
    np.testing.assert_array_equal(ours.outcome.months, theirs.outcome.months)
    shown = dict(zip(map(attribute_of, lines[0].split("\t")), lines[4].split("\t"), strict=True))
    shared = {"age", "sex", "stage", "grade", "t_stage", "n_stage", "m_stage"}
    found = {
        name if name in shared else shown[name.upper()].lower()
        for name in ours.modalities["clinical"].table.columns
    }
    wanted = set(theirs.modalities["clinical"].table.columns)
    assert found - wanted <= {"metastatic_site_other"} and wanted & shared <= found


def test_genie_counts_from_sequencing(imported):
    months = imported("cbio-genie")["outcomes"]["os_months"]
    np.testing.assert_allclose(months[:2] * DAYS, [18650 - 50.5 * 365.25, 20574 - 55.5 * 365.25], atol=0.01)
    files = {
        "data_clinical_sample.txt": with_columns(
            "AGE_AT_SEQ_REPORT_DAYS", lambda at: 18000 if at else "<6570"
        ),
        "data_clinical_patient.txt": swap("22498", ">32485"),
    }
    months = imported("cbio-genie", files)["outcomes"]["os_months"]
    np.testing.assert_allclose(months[:4], [BLANK, 2574 / DAYS, BLANK, 2042 / DAYS], atol=1e-5)


TIMELINE = "PATIENT_ID|START_DATE|STOP_DATE|EVENT_TYPE|SUBTYPE|STAGE_CDM_DERIVED\n"


def test_msk_chord_counts_from_the_diagnosis_and_enters_at_sequencing(imported):
    rows = [f"P-99{at:05}|{-100 * at}||Diagnosis|Primary|Stage {at % 3}" for at in range(39)]
    rows += ["P-9900001|-3000||Diagnosis|Primary|earlier", "P-9900001|200||Diagnosis|Primary|later"]
    study = imported("cbio-msk-chord", {"data_timeline_diagnosis.txt": TIMELINE + "\n".join(rows)})
    outcome = study.cohort.outcome
    np.testing.assert_allclose(outcome.entry[:2], [0, 100 / DAYS], atol=1e-5)
    np.testing.assert_allclose(outcome.months[:2], [70.6, 24 + 100 / DAYS], atol=1e-5)
    assert study["clinical"].loc["P-9900001", "stage"] == "Stage 1"
    assert not outcome.known[-1] and "P-9900039" in study.notes


@pytest.mark.parametrize("day", [30, 9000])
def test_sequencing_after_day_0_delays_entry_if_the_times_allow(imported, day):
    rows = [f"P{at:02}|{day + at}||Sequencing||" for at in range(12)]
    study = imported("cbio-gene-panel", {"data_timeline_sequencing.txt": TIMELINE + "\n".join(rows)})
    assert study["outcomes"].loc["P01", "os_months"] == 84.4
    assert study["outcomes"].loc["P01"].get("os_entry") == (pytest.approx(31 / DAYS) if day == 30 else None)


def test_genie_with_an_age_at_diagnosis_has_delayed_entry(imported):
    study = imported("cbio-genie", {"data_clinical_patient.txt": with_columns("AGE", lambda at: 48 - at)})
    assert study.cohort.outcome.entry[0] == pytest.approx(24) and study["clinical"]["age"].iloc[0] == 48
    assert study.cohort.outcome.months[0] * DAYS == pytest.approx(18650 - 48.5 * 365.25)


def test_a_death_that_ends_an_interval_competes_and_other_endpoints_are_secondary(imported):
    kinds = ["1|300|1|100", "1|400|0|400", "1|500|0|200", "0|600|0|600"]
    rows = "".join(f"TCGA-ZZ-{at:04}-01A|{kinds[at % 4]}\n" for at in range(40))
    files = {"X.survival.tsv": "sample|OS|OS.time|PFI|PFI.time\n" + rows}
    study = imported("xena-par-y", files, endpoint="pfs")
    assert study.cohort.outcome.other_death[:4].tolist() == [False, True, False, False]
    settings = tomllib.loads((study.out / "cohort.toml").read_text())
    assert settings["outcome"]["endpoint"] == "progression"
    assert [each["event"] for each in settings["secondary_outcome"]] == ["os_event"]


def test_a_status_that_names_another_cause_competes(imported):
    words = ["0:LIVING", "1:DIED OF DISEASE", "2:DIED OF OTHER CAUSES"]
    files = {
        "data_clinical_patient.txt": with_columns("DSS_MONTHS|DSS_STATUS", lambda at: f"1.5|{words[at % 3]}")
    }
    outcome = imported("cbio-gene-panel", files, endpoint="dss").cohort.outcome
    assert (outcome.event + 2 * outcome.other_death).tolist() == [0, 1, 2] * 4


def test_summaries_of_the_whole_course_are_no_features(imported):
    assert imported("cbio-msk-chord").features == {"age"}


def test_a_description_can_date_a_column(imported):
    header = "#a|b|c|d\n#Identifier|Most recent ECOG score|Grade at diagnosis|Ever smoked\n"
    rows = "".join(f"P{at:02}|{at % 3}|{at % 4}|{at % 2}\n" for at in range(12))
    files = {"data_clinical_supp.txt": f"{header}PATIENT_ID|ECOG|GRADE|SMOKER\n{rows}"}
    assert {"ecog", "grade", "smoker"} & imported("cbio-gene-panel", files).features == {"grade", "smoker"}


@pytest.mark.parametrize(
    ("words", "tissue"),
    [
        ("Tumor Primary Adherent Cell Line", Tissue.MODEL),
        ("Primary Xenograft Tissue", Tissue.MODEL),
        ("Expanded Next Generation Cancer Model", Tissue.MODEL),
        ("Primary CellLine", Tissue.MODEL),
        ("Peritumoral Primary", Tissue.NORMAL),
        ("Adjacent non-tumor", Tissue.NORMAL),
        ("Additional - New Primary", Tissue.RECURRENCE),
        ("Blood Derived Cancer - Bone Marrow, Post-treatment", Tissue.RECURRENCE),
        ("Abnormal Primary Solid Tissue", Tissue.PRIMARY),
    ],
)
def test_specimens_are_known_by_the_gdcs_words(words, tissue):
    assert tissue_named(words) is tissue


def test_the_biospecimen_tables_say_which_aliquot_is_the_primary(imported):
    files = {
        "cohortMAF.maf": f"{MAF}|case_id\nA|Missense_Mutation|a1|uuid0\nB|Missense_Mutation|a1|uuid0\n"
        "A|Missense_Mutation|a2|uuid0\nA|Missense_Mutation|a3|uuid1\n",
        "sample.tsv": "cases.submitter_id|samples.submitter_id|samples.tumor_descriptor\n"
        "C3X-00000|s1|Recurrence\nC3X-00000|s2|Primary\n",
        "aliquot.tsv": "cases.submitter_id|samples.submitter_id|aliquots.submitter_id\n"
        "C3X-00000|s1|a1\nC3X-00000|s2|a2\n",
    }
    counts = imported("gdc-cohort-maf", files)["mutations"]["mutation_count"]
    assert counts.to_dict() == {"C3X-00000": 1, "C3X-00001": 1}


def test_a_samples_empty_maf_means_that_nothing_was_found(imported):
    files = {
        "gdc_sample_sheet.tsv": "File Name|Case ID|Sample ID|Sample Type\n"
        "empty.maf.gz|C3X-00011, C3X-00011|n, t|Blood Derived Normal, Primary Tumor\n",
        "empty.maf": f"#version gdc-1.0.0\n{MAF}\n",
    }
    assert imported("gdc-cohort-maf", files)["mutations"].loc["C3X-00011"].tolist() == [0, 0, 0]


def test_without_the_flag_a_diagnosis_is_known_by_its_class_and_its_contacts_still_count(imported):
    def unflagged(text):
        text = text.replace("|true", "|'--").replace("|false", "|'--")
        return text.replace("'--|recurrence|'--|rec6", "Stage IV|recurrence|900|rec6")

    study = imported("gdc-recurrence-pathology", {"clinical.tsv": unflagged})
    assert study["clinical"].loc["C3X-00006", ["stage", "lymph_nodes_positive"]].tolist() == ["Stage I", 0]
    assert study["outcomes"].loc["C3X-00006", "os_months"] == pytest.approx(900 / DAYS)


def test_a_late_report_that_names_no_diagnosis_is_left_out(imported):
    study = imported("gdc-recurrence-pathology", {"pathology_detail.tsv": swap("diagnosis_id", "other")})
    assert study["clinical"]["lymph_nodes_positive"].max() == 2


def test_the_gdcs_headings_may_have_been_tidied(imported):
    study = imported("gdc-recurrence-pathology", {"clinical.tsv": lambda text: text.replace(".", "_")})
    assert study.features == {"age", "stage", "lymph_nodes_positive"}
    assert study["clinical"]["lymph_nodes_positive"].max() == 2


def test_infants_ages_are_in_days_too(imported):
    rows = "cases.submitter_id|diagnoses.age_at_diagnosis\nA|37\nB|73\nC|730\n"
    assert imported("gdc-age-columns", {"clinical.tsv": rows})["clinical"]["age"].tolist() == [0.1, 0.2, 2]


def test_xenas_lists_of_diagnoses_give_the_primary_ones_values(imported):
    several = "['recurrence', 'primary']|['Stage IV', 'Stage I']"
    header = "classification_of_tumor.diagnoses|ajcc_pathologic_stage.diagnoses"
    files = {"X.clinical.tsv": with_columns(header, lambda at: "primary|Stage II" if at else several)}
    assert imported("xena-par-y", files)["clinical"]["stage"].tolist() == ["Stage I"] + ["Stage II"] * 11


@pytest.mark.parametrize(
    "files",
    [
        {"X.somaticmutation_wxs.tsv": lambda text: text + "C3X-00009-01|||-1|-1|||||||\n"},
        {
            "X.somaticmutation_wxs.tsv": None,
            "X_mc3_gene_level.txt": "sample|C3X-00000-01|C3X-00001-01|C3X-00009-01|C3X-00010-01\n"
            "TP53|1|0.5|0|NA\n",
        },
    ],
)
def test_xena_says_that_a_sample_was_tested_and_nothing_found(imported, files):
    flags = imported("xena-aliquot-barcode", files)["mutations"]["TP53"]
    assert (flags["C3X-00001"], flags["C3X-00009"]) == (1, 0) and "C3X-00010" not in flags


def test_a_probe_map_of_another_version_and_header_still_names_the_genes(imported):
    files = {"genes.probemap": lambda text: "#" + text.replace(".2", ".7")}
    assert imported("xena-par-y", files)["expression"]["CD99"].iloc[0] == 8


@pytest.mark.parametrize(
    ("effect", "counts"),
    [
        *(
            (effect, False)
            for effect in ("5'UTR", "3_prime_UTR_variant&NMD_transcript_variant", "intergenic_region")
        ),
        *(
            (effect, False)
            for effect in ("start_retained_variant", "non_coding_exon_variant", "5'Flank", "IGR")
        ),
        *((effect, True) for effect in ("splice_donor_variant&intron_variant", "protein_altering_variant")),
        *(
            (effect, True)
            for effect in ("NMD_transcript_variant;missense_variant", "In_Frame_Del", "Nonsense")
        ),
    ],
)
def test_an_effect_counts_if_any_of_its_terms_changes_the_protein(effect, counts):
    assert changes_protein(effect) is counts


@pytest.mark.parametrize(
    "names", [["X.clinical.tsv", "X.survival.tsv", "X.star_tpm.tsv"], ["X.survival.tsv"]]
)
def test_unrelated_cohorts_are_pooled_only_when_asked(imported, names):
    texts = {f"Y{name}": (CASES / "xena-par-y/in" / name).read_text() for name in names}
    other = {name: text.replace("-ZZ-", "-YY-") for name, text in texts.items()}
    other |= {name: re.sub(r"\t(\d)", r"\t1\1", text) for name, text in other.items() if "tpm" in name}
    with pytest.raises(InputError, match=r"share no patient.*pool=True"):
        imported("xena-par-y", other)
    study = imported("xena-par-y", other, pool=True)
    assert len(study["outcomes"]) == 24 and len(study["expression"]) == (24 if len(names) > 1 else 12)


def test_importing_again_keeps_an_edited_cohort_toml(imported):
    (settings := imported("xena-par-y").out / "cohort.toml").write_text("# edited")
    with pytest.raises(InputError, match=r"cohort\.toml, changed since"):
        imported("xena-par-y")
    assert settings.read_text() == "# edited"
    assert len(imported("xena-par-y", force=True).cohort) == 12


@pytest.mark.parametrize(
    ("living", "message"), [("|0:LIVING", "time is blank for 6 of the 6"), ("30|NED", "not understood for 6")]
)
def test_an_import_does_not_leave_out_one_side_of_the_outcome(imported, living, message):
    files = {
        "data_clinical_patient.txt": with_columns(
            "PFS_MONTHS|PFS_STATUS", lambda at: living if at % 2 else f"{at + 1}|1:PROGRESSION"
        )
    }
    with pytest.raises(InputError, match=message):
        imported("cbio-gene-panel", files, endpoint="pfs")


def test_an_untyped_sample_named_as_normal_is_passed_over():
    samples = Samples()
    for name in ("P1-N", "P1-T"):
        samples.add(name, "P1", None)
    assert samples.choose(["P1-N", "P1-T"], "samples", []) == {"P1": 1}
