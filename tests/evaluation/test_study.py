"""What a paper needs: added value, hazard ratios, comparators, centres and the manuscript."""

import json
from dataclasses import replace

import docx
import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import concordance_index, median_survival_times
from PIL import Image

import prognosa
from benchmarks import added_value
from prognosa import Cohort, InputError, Outcome, evaluate
from prognosa.cohort.simulation import draw_outcome, true_survival
from prognosa.evaluation.adjusted import Variable, adjusted
from prognosa.evaluation.calibration_curve import smooth_calibration
from prognosa.evaluation.columns import Column
from prognosa.evaluation.folds import make_folds
from prognosa.evaluation.hazard_ratios import median_with_limits
from prognosa.evaluation.meta_analysis import random_effects
from prognosa.evaluation.reliability import Risks, _groups
from prognosa.evaluation.treatment import benefit_by_risk

KEYS = {"time": "months", "unit": "months", "event": "event", "event_value": 1}
CLINICAL = ["age", "stage", "nodes", "histology"]


def patients(size=400, seed=0, ductal=0.7):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "patient_id": [f"P{seed}-{at:04}" for at in range(size)],
            "age": rng.normal(62, 10, size).round(),
            "stage": rng.choice(
                ["Stage I", "Stage II", "Stage III", "Stage X"], size, p=[0.3, 0.3, 0.3, 0.1]
            ),
            "nodes": rng.integers(3, size=size),
            "histology": rng.choice(["ductal", "lobular"], size, p=[ductal, 1 - ductal]),
            "marker": rng.normal(size=size).round(2),
            "rx": rng.choice(["Drug", "Obs"], size),
            "site": rng.choice(list("ABCD"), size),
        }
    )
    score = 0.04 * (frame["age"] - 62) + 0.7 * (frame["stage"] == "Stage III")
    truth = (score + 0.5 * frame["marker"] - 0.5 * (frame["rx"] == "Drug")).to_numpy()
    outcome = draw_outcome(truth, rng)
    return frame.assign(
        months=outcome.months.round(1),
        event=outcome.event.astype(int),
        old=score.where(frame.index % 5 > 0),
        tool=100 * true_survival(truth, [24])[:, 0],
    )


def cohort_of(frame, **keys):
    columns = {"clinical": CLINICAL, "marker": ["marker"], "treatment": ["rx"]}
    options = {name: {"columns": own} for name, own in columns.items()}
    return Cohort.from_frames(dict.fromkeys(columns, frame), frame, options=options, **KEYS | keys)


FRAME = patients()
RIVALS = [{"name": "old", "risk": "old"}, {"name": "tool", "survival": {24: "tool"}}]


@pytest.fixture(scope="module")
def result():
    return evaluate(
        cohort_of(FRAME, comparators=RIVALS), folds=2, group_by="site", months=36, thresholds="30%"
    )


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    return result.report(tmp_path_factory.mktemp("study"), manuscript=True).parent


@pytest.mark.parametrize(
    "case", [added_value.lacking, added_value.entry, added_value.strata, added_value.label]
)
def test_a_modality_that_only_echoes_the_baseline_gets_even_p_values(case):
    """benchmarks/added_value.py measures the level. A test that the echo fooled would find nearly all."""
    ps = added_value.p_values(case, 40)
    assert (ps < 0.05).sum() <= 7
    # Bonferroni's rule over two statistics that agree gives p values whose mean is 0.75.
    assert 0.35 < np.nanmean(ps) < 0.85


def test_a_real_effect_is_found_beside_an_echo():
    assert (added_value.p_values(lambda rng: added_value.echo(rng, np.log(2)), 20) < 0.05).sum() >= 16


def test_added_value_allows_for_the_number_of_modalities_and_ignores_the_seed(result):
    found = result.metrics["added_value"]
    marker = found["modalities"]["marker"]
    assert found["p"] == marker["p"] == pytest.approx(2 * marker["unadjusted_p"])
    assert result.verdict.startswith("There is prognostic information in marker")
    assert evaluate(cohort_of(FRAME), folds=2, group_by="site", seed=5).metrics["added_value"] == found


def test_adjusted_ratios_are_those_of_lifelines(folder):
    table = pd.read_csv(folder / "tables/hazard_ratios.csv").dropna(subset="p")
    assert table.query("per > 0").set_index("term")["per"].to_dict() == {"age": 10, "nodes": 1, "marker": 1}
    design = pd.DataFrame(
        {
            str(at): FRAME[row.term] / row.per
            if row.per > 0
            else FRAME[row.term].str.removeprefix("Stage ") == row.level
            for at, row in enumerate(table.itertuples())
        }
    )
    assert list(table["level"].dropna()) == ["II", "III", "X", "lobular", "Drug"]
    fitted = CoxPHFitter().fit(
        design.join(FRAME[["months", "event"]]),
        "months",
        "event",
        fit_options={"precision": 1e-12, "r_precision": 1e-15},
    )
    expected = fitted.summary[["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]]
    assert table[["hazard_ratio", "low", "high", "p"]].to_numpy() == pytest.approx(
        expected.to_numpy(), abs=1e-6
    )


def test_imputation_recovers_ratios_where_blanks_depend_on_the_outcome():
    rng = np.random.default_rng(0)
    first = rng.normal(size=3000)
    second, group = 0.7 * first + 0.7 * rng.normal(size=3000), first + rng.normal(size=3000) > 0
    outcome = draw_outcome(0.7 * first + 0.5 * group, rng)
    gone = rng.random((2, 3000)) < np.where(outcome.event & (second > 0), 0.7, 0.15)
    cells = [np.where(gone[0], np.nan, first), second, np.where(gone[1], None, np.where(group, "yes", "no"))]
    found = adjusted([Variable.of(Column("x", own), outcome) for own in cells], outcome)
    assert [terms[0].coefficient for terms in found.terms] == pytest.approx([0.7, 0, 0.5], abs=0.12)
    assert 10 < found.terms[0][0].degrees < 1000


def test_a_level_that_stands_alone_is_the_reference_and_a_repeated_column_gets_no_ratio():
    outcome = Outcome(FRAME["months"], FRAME["event"])
    sex = np.where((FRAME["event"] == 0) & (FRAME.index < 20), "male", "female").astype(object)
    columns = [Column("sex", sex), *(Column("age", FRAME["age"].to_numpy() * unit) for unit in (1, 12))]
    variables = [Variable.of(column, outcome) for column in columns]
    assert variables[0].reference == "female"
    assert [np.isfinite(terms[0].coefficient) for terms in adjusted(variables, outcome).terms] == [
        False,
        True,
        False,
    ]


def test_levels_that_coincide_get_no_adjusted_ratio():
    outcome, grade = Outcome(FRAME["months"], FRAME["event"]), np.arange(400) % 3 + 2.0
    histology = np.where(grade == 4, "glioblastoma", "astrocytoma").astype(object)
    found = adjusted(
        [Variable.of(Column(*own), outcome) for own in [("type", histology), ("grade", grade)]], outcome
    )
    assert [[np.isfinite(term.coefficient) for term in own] for own in found.terms] == [
        [False],
        [True, False],
    ]


@pytest.mark.parametrize("name", ["metabric", "tcga/luad", "tcga/brca"])
def test_real_tables_with_rare_levels_and_blanks_get_adjusted_ratios(data, name, tmp_path):
    evaluate(prognosa.read_cohort(data / name).only("clinical"), folds=2).report(tmp_path)
    assert pd.read_csv(tmp_path / "tables/hazard_ratios.csv")["p"].notna().sum() >= 5


def test_a_benefit_that_grows_with_risk_is_found(result):
    rng = np.random.default_rng(0)
    risk, given = rng.normal(size=900), rng.random(900) < 0.5
    outcome = draw_outcome(risk - given * (0.5 + 0.5 * risk), rng)
    found = benefit_by_risk(Variable.of(Column("rx", given.astype(float)), outcome), risk, outcome, 36)
    assert found["p"] < 0.001
    assert found["rows"][0]["hazard_ratio"].low > found["rows"][2]["hazard_ratio"].high
    (steady,) = result.metrics["survival"]["hazard_ratios"]["treatments"]
    assert (steady["reference"], steady["p"] > 0.05) == ("Obs", True)


def test_a_comparator_is_scored_on_the_patients_who_have_it(result):
    metrics, rows = result.metrics, result.predictions.merge(FRAME).dropna(subset="old")

    def concordance(column):
        return np.mean(
            [concordance_index(f["months"], -f[column], f["event"]) for _, f in rows.groupby("fold")]
        )

    assert metrics["comparators"]["old"]["patients"] == 320
    assert metrics["models"]["old"]["harrell_c"]["value"] == pytest.approx(concordance("old"), abs=1e-6)
    gain = metrics["differences"]["bayes"]["old"]["harrell_c"]
    assert gain["value"] == pytest.approx(concordance("risk") - concordance("old"), abs=1e-6)
    assert not {"brier_24", "ici_24"} & metrics["models"]["old"].keys()
    tool, null = metrics["models"]["tool"], metrics["models"]["km"]
    assert tool["ipa_24"]["value"] == pytest.approx(1 - tool["brier_24"]["value"] / null["brier_24"]["value"])
    assert (tool["ici_24"]["low"], "brier_36" in tool) == (0, False)


def test_a_comparator_is_no_feature_and_a_bad_one_is_refused():
    frame = FRAME[["patient_id", "age", "old", "months", "event"]]
    cohort = Cohort.from_frames({"clinical": frame}, frame, comparators=RIVALS[:1], **KEYS)
    assert cohort.modalities["clinical"].table.columns == ("age",)
    for keys, message in [
        ({"risk": "stage"}, "is not a number"),
        ({"survival": {24: "marker"}}, "no chance of survival"),
        ({}, "needs risk"),
    ]:
        with pytest.raises(InputError, match=message):
            cohort_of(FRAME, comparators=[{"name": "rival", **keys}])


@pytest.mark.parametrize(
    "cells", [[0.85, 0.005, 0.4], [85, 0.5, 40], ["85%", "0.5 %", "40%"], ["85%", "0,5%", "40%"]]
)
def test_a_comparator_s_survival_may_be_in_percent(cells):
    frame = FRAME[:3].assign(tool=cells, event=[1, 0, 1])
    found = cohort_of(frame, comparators=RIVALS[1:]).comparators["tool"]
    assert found.survival[24] == pytest.approx([0.85, 0.005, 0.4])


def test_net_benefit_is_that_of_kaplan_meier_among_those_acted_on(result):
    rows = result.predictions.merge(FRAME).query("survival_36 <= 0.7")
    risk = 1 - KaplanMeierFitter().fit(rows["months"], rows["event"]).predict(36)
    found = result.metrics["survival"]["net_benefit"][-1]["models"]["bayes"]["net_benefit"]
    assert found["value"] == pytest.approx(len(rows) / 400 * (risk - (1 - risk) * 3 / 7))
    assert found["low"] < found["value"] < found["high"] < found["low"] + 0.25


def test_the_ici_is_the_true_distance_from_perfect_calibration():
    rng = np.random.default_rng(0)
    score = rng.normal(size=6000)
    truth, predicted = (1 - true_survival(each, [36])[:, 0] for each in (score, 1.6 * score - 0.3))
    found = smooth_calibration(draw_outcome(score, rng), predicted, 36)["ici"]
    assert found.low < np.abs(truth - predicted).mean() < found.high < found.low + 0.04


def test_a_calibration_group_without_follow_up_keeps_its_place():
    outcome = Outcome(np.r_[np.linspace(50, 90, 40), np.linspace(1, 30, 20)], np.arange(60) % 2 == 0)
    groups = _groups(Risks(np.arange(60), outcome, np.linspace(0.1, 0.9, 60), 60))
    assert 0.5 < groups[-1]["at_least"] < 1


def test_a_median_has_the_limits_of_lifelines():
    fitted = KaplanMeierFitter().fit(FRAME["months"], FRAME["event"])
    expected = [fitted.median_survival_time_, *median_survival_times(fitted.confidence_interval_).iloc[0]]
    assert list(vars(median_with_limits(Outcome(FRAME["months"], FRAME["event"]))).values()) == expected


def test_random_effects_match_the_published_summary_of_the_bcg_trials(result):
    """Colditz et al. (1994); Viechtbauer (2010) gives -0.7145, with a variance of 0.3132 and I2 of 92.2%."""
    cases = np.array(
        [
            [4, 6, 3, 62, 33, 180, 8, 505, 29, 17, 186, 5, 27],
            [11, 29, 11, 248, 47, 372, 10, 499, 45, 65, 141, 3, 29],
        ]
    )
    sizes = cases + np.array(
        [
            [119, 300, 228, 13536, 5036, 1361, 2537, 87886, 7470, 1699, 50448, 2493, 16886],
            [128, 274, 209, 12619, 5761, 1079, 619, 87892, 7232, 1600, 27197, 2338, 17825],
        ]
    )
    found = random_effects(-np.diff(np.log(cases / sizes), axis=0)[0], (1 / cases - 1 / sizes).sum(axis=0))
    assert (found.mean[0], found.between_variance, found.i_squared) == pytest.approx(
        (-0.7145, 0.3132, 0.9222), abs=1e-4
    )
    centres = result.metrics["centres"]
    assert {row["centre"]: row["patients"] for row in centres["rows"]} == FRAME[
        "site"
    ].value_counts().to_dict()
    assert centres["summary"]["harrell_c"]["centres"] == 4


def test_a_modality_that_only_tells_the_hospital_is_exposed():
    rng, site = np.random.default_rng(0), np.arange(400) % 8
    outcome = draw_outcome(np.linspace(-1.2, 1.2, 8)[site], rng)
    frame = FRAME.assign(site=site, months=outcome.months, event=outcome.event.astype(int))
    stains = pd.DataFrame(4 * np.eye(8)[site] + rng.normal(size=(400, 8)), index=frame["patient_id"])
    tables = {"clinical": frame[["patient_id", "age"]], "slides": stains.add_prefix("x")}
    metrics = evaluate(Cohort.from_frames(tables, frame, **KEYS), folds=3).metrics
    assert any("can be told from slides" in caution for caution in metrics["cautions"])
    assert metrics["added_value"]["p"] < 0.001 and metrics["sites"]["within"]["p"] > 0.05
    assert metrics["sites"]["gain"]["high"] < metrics["verdicts"][0]["difference"]["value"]


def test_unlisted_patients_of_held_out_sites_are_reported_or_left_out(tmp_path):
    cohort, listed = cohort_of(FRAME), FRAME[40:]
    listed.assign(fold=listed["site"])[["patient_id", "fold"]].to_csv(tmp_path / "folds.csv", index=False)
    assert (
        "40 patients whom it does not list trained"
        in make_folds(cohort, tmp_path / "folds.csv").notes[0].caution
    )
    folds = make_folds(cohort, tmp_path / "folds.csv", listed_only=True)
    assert (folds.notes, folds.group_by, min(fold.train.min() for fold in folds)) == ((), "site", 40)


def test_everyone_is_in_a_subgroup_and_age_is_halved():
    frame = FRAME.assign(stage=FRAME["stage"].where(FRAME.index >= 10))
    cohort = Cohort.from_frames({"clinical": frame[["patient_id", "stage"]]}, frame, **KEYS)
    splits = {
        s["column"]: [row["group"] for row in s["rows"]]
        for s in evaluate(cohort, folds=2).metrics["subgroups"]
    }
    assert splits["stage"] == ["I", "II", "III", "X", "(blank)"]
    assert [group.split()[0] == "under" for group in splits["age"]] == [True, False]


def test_a_validation_keeps_the_development_s_references_and_shows_both_cohorts(tmp_path):
    frame = FRAME.assign(age=FRAME["age"].where(FRAME.index >= 10))
    prognosa.train(cohort_of(frame)).save(tmp_path / "model")
    prognosa.validate(tmp_path / "model", cohort_of(patients(200, 1, ductal=0.2))).report(tmp_path / "out")
    ratios = pd.read_csv(tmp_path / "out/tables/hazard_ratios.csv").set_index("level")
    assert ratios.loc["ductal", "hazard_ratio"] == 1
    table = (
        pd.read_csv(tmp_path / "out/tables/patients.csv").fillna({"level": ""}).set_index(["term", "level"])
    )
    assert table["development_patients"]["histology", "ductal"] == (FRAME["histology"] == "ductal").sum()
    assert table["development_patients"]["age", "(missing)"] == 10
    assert table["development_median"]["age", ""] == frame["age"].median()


def test_the_word_document_has_every_table_and_figure_of_the_page(folder):
    document, page = docx.Document(folder / "report.docx"), (folder / "report.html").read_text()
    assert len(document.tables) == page.count("<table") == len(list(folder.glob("tables/*.csv")))
    assert len(document.inline_shapes) == page.count("<figure") == len(list(folder.glob("figures/*.pdf")))
    assert Image.open(folder / "figures/calibration.png").info["dpi"] == pytest.approx((300, 300), abs=0.01)
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["verdict"] in [paragraph.text for paragraph in document.paragraphs]
    cells = [cell.text for table in document.tables for row in table.rows for cell in row.cells]
    assert "{value:.3f}\n({low:.3f} to {high:.3f})".format(**metrics["models"]["bayes"]["harrell_c"]) in cells
    assert "Left to the authors" in cells


def test_a_docx_path_gets_the_word_document_alone_and_text_stays_text(tmp_path):
    cohort = replace(cohort_of(FRAME[:80]).only("marker"), name="<w:b/> & \x07{x}", annotations={})
    written = evaluate(cohort, "km", folds=2).report(tmp_path / "r.docx")
    assert list(tmp_path.glob("[!.]*")) == [written]
    assert docx.Document(written).paragraphs[0].text == "Prognosis: <w:b/> & {x}"


def test_the_colon_trial_s_published_ratio(data):
    metrics = evaluate(prognosa.read_cohort(data / "studies/colon"), folds=2).metrics
    rows = {row["term"]: row for row in metrics["survival"]["hazard_ratios"]["columns"][-1]["rows"]}
    assert rows["Lev+5FU"]["adjusted"]["hazard_ratio"]["value"] == pytest.approx(0.69, abs=0.02)
