"""Importers, against counts that pandas or a worked example gives."""

import re
import shlex
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prognosa import InputError, read_cohort
from prognosa.cohort.importing.folder import import_study
from prognosa.cohort.importing.gdc import read_star_counts
from prognosa.cohort.importing.vocabulary import Role, role_of

BLANKS = ["[Not Available]", "[Not Applicable]", "[Discrepancy]", "[Completed]", "'--"]
DAYS = 30.4375


def tsv(path, **options):
    return pd.read_csv(path, sep="\t", na_values=BLANKS, **options)


def cbioportal(file, prefix):
    def expected(folder):
        table = tsv(folder / file, skiprows=4, index_col="PATIENT_ID")
        return table[f"{prefix}_MONTHS"], table[f"{prefix}_STATUS"].str[0].astype(float)

    return expected


def from_vital_status(table, patient, status, death, contact):
    rows = (
        table.assign(dead=table[status].map({"Dead": 1, "Alive": 0}))
        .groupby(patient)[["dead", death, contact]]
        .max()
    )
    return rows[death].where(rows["dead"] == 1, rows[contact]) / DAYS, rows["dead"]


def gdc(folder):
    columns = ("case_submitter_id", "vital_status", "days_to_death", "days_to_last_follow_up")
    return from_vital_status(tsv(folder / "clinical.tsv"), *columns)


def biotab(folder):
    table = pd.concat(tsv(path, skiprows=[1, 2]) for path in folder.iterdir())
    return from_vital_status(
        table, "bcr_patient_barcode", "vital_status", "death_days_to", "last_contact_days_to"
    )


def xena_gdc(path):
    columns = ("vital_status.demographic", "days_to_death.demographic", "days_to_last_follow_up.diagnoses")
    return from_vital_status(tsv(path), "submitter_id", *columns)


def old_xena(path):
    table = tsv(path)
    rows = table.groupby(table.iloc[:, 0].str[:12].str.replace(".", "-"))[["_OS", "_OS_IND"]].first()
    return rows["_OS"] / DAYS, rows["_OS_IND"]


def cdr(folder):
    table = pd.read_excel(next(folder.iterdir()), index_col="bcr_patient_barcode", engine="openpyxl")
    return table["DSS.time"] / DAYS, table["DSS"]


@pytest.mark.parametrize(
    ("source", "sample", "endpoint", "expected"),
    [
        ("cbioportal", "cbioportal/blca_legacy", "os", cbioportal("data_clinical_patient.txt", "OS")),
        ("cbioportal", "cbioportal/prad_pancan", "pfs", cbioportal("data_clinical_patient.txt", "PFS")),
        ("cbioportal", "cbioportal/prad_pancan", "dss", cbioportal("data_clinical_patient.txt", "DSS")),
        ("cbioportal", "cbioportal/brca_example_study", "os", cbioportal("data_clinical_patients.txt", "OS")),
        ("gdc", "gdc", "os", gdc),
        ("gdc", "biotab", "os", biotab),
        ("gdc", "tcga_cdr", "dss", cdr),
        ("xena", "xena/TCGA-UCEC.clinical.tsv.gz", "os", xena_gdc),
        ("xena", "xena/LUAD_clinicalMatrix", "os", old_xena),
        ("xena", "xena/TCGA-LUAD.survival.tsv", "os", old_xena),
    ],
)
def test_every_patients_outcome_is_the_sources(data, tmp_path, source, sample, endpoint, expected):
    imported = import_study(source, data / "formats" / sample, tmp_path, endpoint=endpoint)
    months, event = expected(data / "formats" / sample)
    written = pd.read_csv(tmp_path / "outcomes.csv", index_col=0).iloc[:, :2]
    assert set(written.index) == set(months.index)
    sound = months.index[(months >= 0) & event.notna()]
    assert set(written.dropna().index) == set(sound)
    np.testing.assert_allclose(written.loc[sound], np.column_stack([months[sound], event[sound]]), atol=1e-5)
    if imported.cohort is not None:
        assert imported.cohort.outcome.event.sum() == event[sound].sum()
        features = [
            name for modality in imported.cohort.modalities.values() for name in modality.table.columns
        ]
        later = "vital|death|follow|tumor_status|cancer_status|new_tumor|respons|therapy|^(os|dfs|pfs|dss)"
        assert not [name for name in features if re.search(later, name)]


def test_what_was_blanked_and_left_out_is_listed(data, tmp_path, cli):
    run = cli("import", "cbioportal", data / "formats/cbioportal/blca_legacy", "--out", tmp_path)
    for text in (run.out, (tmp_path / "import_notes.txt").read_text()):
        for expected in ("TCGA-CF-A9FH (-2.1 months)", "TUMOR_STATUS", "DAYS_TO_DEATH", "DFS_STATUS"):
            assert expected in text


def test_samples_without_follow_up_become_patients_to_predict(data, tmp_path):
    formats = data / "formats"
    samples = import_study("cbioportal", formats / "cbioportal/blca_pancan", tmp_path / "a").cohort
    assert (
        len(samples)
        == tsv(next((formats / "cbioportal/blca_pancan").iterdir()), skiprows=4)["PATIENT_ID"].nunique()
    )
    source = tsv(next((formats / "cbioportal/prad_su2c").iterdir()), index_col=0)
    expression = import_study("cbioportal", formats / "cbioportal/prad_su2c", tmp_path / "b").cohort
    expected = source.drop("1-Mar").groupby(level=0, sort=False).mean().T.loc[expression.ids]
    np.testing.assert_allclose(expression.modalities["expression"].table.numbers, expected, rtol=1e-5)
    maf = tsv(formats / "maf/tcga_laml.maf.gz")
    mutations = (
        import_study("gdc", formats / "maf", tmp_path / "c").cohort.modalities["mutations"].table.to_frame()
    )
    assert len(mutations) == maf["Tumor_Sample_Barcode"].nunique()
    changed = maf[(maf["Hugo_Symbol"] == "FLT3") & (maf["Variant_Classification"] != "Silent")]
    assert mutations["FLT3"].sum() == changed["Tumor_Sample_Barcode"].nunique()


def test_star_counts(data):
    path = data / "formats/gdc/star_gene_counts.tsv"
    coding = tsv(path, comment="#").query("gene_type == 'protein_coding' and ~gene_id.str.endswith('_PAR_Y')")
    genes, values = read_star_counts(path)
    assert genes == coding["gene_name"].tolist()
    np.testing.assert_allclose(2.0**values - 1, coding["tpm_unstranded"], rtol=1e-5)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("|", "\t"))
    return folder


def frame_of(cohort, name):
    modality = cohort.modalities[name]
    return modality.table.to_frame().set_index(cohort.ids[modality.rows])


STUDY = {
    "data_clinical_patient.txt": "#a\n#b\nPATIENT_ID|AGE|OS_STATUS|OS_MONTHS|VITAL_STATUS|XYZ|STAGE\n"
    "A|>89|1:DECEASED|5|Died of Disease|p|=cmd\nB|50|0:LIVING|9|Living|q|II\nC|60|DECEASED|7|Died of "
    "Other Causes|q|II\n",
    "data_clinical_sample.txt": "PATIENT_ID|SAMPLE_ID|SAMPLE_TYPE|GRADE\n"
    "A|a1|Metastasis|3\nA|a2|Primary|1\nB|b1|Normal|\nB|b2|Primary|2\nC|c1|Recurrence|4\n",
    "data_mrna_seq.txt": "Hugo_Symbol|a1|a2|b1|b2|c1\nTP53|1|2|3|4|5\n9-Sep|6|7|8|NA|10\n",
    "data_mrna_seq_zscores_ref_all_samples.txt": "Hugo_Symbol|a2\nTP53|0\n",
    "data_mutations.txt": "#version 2.4\nHugo_Symbol|Variant_Classification|Tumor_Sample_Barcode\n"
    "TP53|Missense_Mutation|a2\nKRAS|Silent|a2\nKRAS|Missense_Mutation|a1\n",
    "case_lists/cases_sequenced.txt": "stable_id: x\ncase_list_ids: a1|a2|b2\n",
}


def test_a_cbioportal_archive_gives_each_patients_primary_tumour(tmp_path):
    with tarfile.open(tmp_path / "study.tar.gz", "w:gz") as tar:
        tar.add(write(tmp_path / "study", STUDY), "study")
    cohort = import_study("cbioportal", tmp_path / "study.tar.gz", tmp_path / "out").cohort
    assert frame_of(cohort, "expression").fillna(-1).T.to_dict("list") == {"A": [2, 7], "B": [4, -1]}
    assert frame_of(cohort, "expression").columns.tolist() == ["TP53", "SEPT9"]
    assert frame_of(cohort, "mutations")["mutation_count"].to_dict() == {"A": 1, "B": 0}
    clinical = frame_of(cohort, "clinical")
    assert clinical.fillna(-1).to_dict("list") == {
        "age": [89, 50, 60],
        "stage": ["=cmd", "II", "II"],
        "grade": [1, 2, -1],
    }
    assert ",'=cmd" in (tmp_path / "out/clinical.csv").read_text()
    assert 'exclude = ["xyz"]' in (tmp_path / "out/cohort.toml").read_text()


def test_cause_of_death_gives_disease_specific_survival(tmp_path):
    outcome = import_study(
        "cbioportal", write(tmp_path, STUDY), tmp_path / "out", endpoint="dss"
    ).cohort.outcome
    assert (outcome.event.tolist(), outcome.other_death.tolist()) == (
        [True, False, False],
        [False, False, True],
    )


def test_a_failed_import_writes_nothing_and_a_users_files_are_never_replaced(tmp_path):
    source = write(tmp_path / "study", STUDY)
    with pytest.raises(InputError, match=r"no pfs follow-up\. Set `endpoint` to os, dss"):
        import_study("cbioportal", source, tmp_path / "out", endpoint="pfs")
    assert not (tmp_path / "out").exists()
    for _ in range(2):
        import_study("cbioportal", source, tmp_path / "out")
    with pytest.raises(InputError, match=r"already holds clinical\.csv"):
        import_study("cbioportal", source, write(tmp_path / "mine", {"clinical.csv": "mine"}))


def test_a_gdc_cart_in_the_prefixed_layout(tmp_path):
    counts = "# gene-model: GENCODE v36\ngene_id|gene_name|gene_type|tpm_unstranded\nN_unmapped|||\n"
    counts += "E1|TP53|protein_coding|{}\nE1_PAR_Y|TP53|protein_coding|0\nE2|XIST|lncRNA|5\n"
    files = {
        "clinical.tsv": "cases.submitter_id|demographic.vital_status|demographic.days_to_death|"
        "diagnoses.submitter_id|"
        "diagnoses.age_at_diagnosis|diagnoses.days_to_last_follow_up|diagnoses.diagnosis_is_primary_disease\n"
        "A|Dead|100|d0|30000|'--|false\nA|Dead|100|d1|18262.5|'--|true\nA|Dead|100|d1|18262.5|'--|true\n"
        "B|Alive|'--|d2|21915|200|true\n",
        "follow_up.tsv": "cases.submitter_id|follow_ups.days_to_follow_up|follow_ups.weight\n"
        "B|700|60\nB|300|70\nA|9|50\n",
        "gdc_sample_sheet.2025-01-01.tsv": "File Name|Case ID|Sample ID|Tissue Type|Tumor Descriptor\n"
        "n.star_gene_counts.tsv|A|A-1|Normal|Not Applicable\nt.star_gene_counts.tsv|A|A-2|Tumor|Primary\n"
        "m.maf|B, B|B-1, B-2|Normal, Tumor|Not Applicable, Primary\n",
        "1/n.star_gene_counts.tsv": counts.format(1),
        "2/t.star_gene_counts.tsv": counts.format(7),
        "3/m.maf": "Hugo_Symbol|Variant_Classification|Tumor_Sample_Barcode\nTP53|Splice_Site|aliquot9\n",
    }
    cohort = import_study("gdc", write(tmp_path / "cart", files), tmp_path / "out").cohort
    np.testing.assert_allclose(cohort.outcome.months * DAYS, [100, 700], atol=1e-3)
    assert frame_of(cohort, "clinical").to_dict("list") == {"age": [50, 60]}
    assert frame_of(cohort, "expression").to_dict() == {"TP53": {"A": 3}}
    assert frame_of(cohort, "mutations").index.tolist() == ["B"]


def test_xena_files_are_known_by_their_headers(tmp_path):
    files = {
        "s.txt": "sample|_PATIENT|OS|OS.time|PFI|PFI.time\nTCGA-AA-0001-01|TCGA-AA-0001|0|90|1|30\n"
        "TCGA-AA-0001-11|TCGA-AA-0001|0|90|1|30\nTCGA-AA-0002-01|TCGA-AA-0002|1|60|0|60\n"
        "TCGA-AA-0002-06|TCGA-AA-0002|1|60|1|20\n",
        "star_tpm.tsv": "Ensembl_ID|TCGA-AA-0001-11A|TCGA-AA-0001-01A|TCGA-AA-0002-06A\nENSG1.1|1|2|3\n",
        "methylation450.tsv": "probe|TCGA-AA-0001-01A\ncg1|0.5\n",
        "genes.probemap": "id|gene|chrom\nENSG1.1|TP53|chr17\n",
    }
    imported = import_study("xena", write(tmp_path / "hub", files), tmp_path / "out", endpoint="pfs")
    assert frame_of(imported.cohort, "expression").to_dict() == {
        "TP53": {"TCGA-AA-0001": 2, "TCGA-AA-0002": 3}
    }
    np.testing.assert_allclose(imported.cohort.outcome.months, [30 / DAYS, np.nan], atol=1e-5)
    assert any("rows disagree: TCGA-AA-0002" in note for note in imported.notes)


@pytest.mark.parametrize(
    "name",
    [
        *(
            "RFS_STATUS",
            "CAUSE_OF_DEATH",
            "BEST_RESPONSE",
            "RECURRENCE_SITE",
            "HORMONE_THERAPY",
            "CHEMOTHERAPY",
        ),
        *(
            "AGE_AT_LAST_FOLLOWUP",
            "AGE_AT_DEATH",
            "STAGE_AT_RELAPSE",
            "last_known_disease_status",
            "PFI.time",
        ),
        *("follow_ups.ecog_performance_status", "year_of_death.demographic", "DAYS_TO_NODE_DISSECTION"),
    ],
)
def test_columns_known_only_later_are_recognised(name):
    assert role_of(name) is Role.LATER


def test_the_tutorials_commands_run(data, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open("prad_tcga_pan_can_atlas_2018.tar.gz", "w:gz") as tar:
        tar.add(data / "formats/cbioportal/prad_pancan", "prad_tcga_pan_can_atlas_2018")
    tutorial = (Path(__file__).parents[2] / "docs/guide/tutorial.md").read_text()
    for name, text in re.findall(r"`(new/\S+)`:\n\n```\w+\n(.*?)```", tutorial, re.DOTALL):
        write(tmp_path, {name: text})
    commands = re.findall(r"^prognosa (.*)", tutorial, re.MULTILINE)
    printed = ""
    for command in commands:
        run = cli(*shlex.split(command))
        assert run.status == 0, run.err
        printed += run.out
    assert {"import", "check", "evaluate", "predict"} <= {command.split()[0] for command in commands}
    for shown in re.findall(r"```text\n(.*?)```", tutorial, re.DOTALL):
        assert shown in printed
    assert "<html" in Path("results/report.html").read_text()
    assert len(pd.read_csv("forecast.csv")) == 2


def test_an_imported_legacy_study_gives_a_report(data, tmp_path, cli):
    assert (
        cli("import", "cbioportal", data / "formats/cbioportal/blca_legacy", "--out", tmp_path / "c").status
        == 0
    )
    assert cli("evaluate", tmp_path / "c", "--repeats", 1, "--jobs", 1, "--out", tmp_path / "r").status == 0
    assert "<html" in (tmp_path / "r/report.html").read_text()
    scored = pd.read_csv(tmp_path / "r/predictions.csv")["patient_id"].nunique()
    assert scored == read_cohort(tmp_path / "c").outcome.known.sum() == 158
