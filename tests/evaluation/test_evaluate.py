import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines.statistics import multivariate_logrank_test
from sklearn import metrics as classification
from sksurv import metrics as peer
from sksurv.util import Surv

import prognosa
from benchmarks.data import FIVE
from prognosa import InputError, evaluate, simulate
from prognosa.evaluation import held_out
from prognosa.survival.outcome import Outcome

COHORT = simulate(300, seed=1, pathways=3).cohort
SURVIVAL_ONLY = replace(COHORT, label=None)
TRUTH = pd.DataFrame(
    {
        "patient_id": COHORT.ids,
        "months": COHORT.outcome.months,
        "event": COHORT.outcome.event,
        "true": COHORT.label,
    }
)


@pytest.fixture(scope="module")
def result():
    return evaluate(COHORT, ["bayes", "cox"], folds=3, repeats=2, ablate=True)


@pytest.fixture
def fits(monkeypatch):
    """The model and modalities of each fit, as it happens."""
    done, fit_model = [], held_out.fit_model

    def counted(cohort, name, *rest, **keys):
        done.append((name.name, list(cohort.modalities)))
        return fit_model(cohort, name, *rest, **keys)

    monkeypatch.setattr(held_out, "fit_model", counted)
    with prognosa.workers(jobs=1):
        yield done


def scored(predictions, model="bayes"):
    return predictions[predictions["model"] == model].merge(TRUTH)


def test_predictions_have_the_columns_of_predict_once_for_each_model_and_repeat(result):
    frame = result.predictions
    predicted = prognosa.train(COHORT).predict(COHORT).to_frame()
    assert set(frame.columns) == {*predicted.columns, "model", "repeat", "fold"}
    assert frame.groupby(["model", "repeat"])["patient_id"].nunique().tolist() == [300] * 4
    assert len(frame) == 1200


def test_a_fold_s_predictions_are_those_of_a_model_trained_without_it(result):
    rows = result.predictions.query("model == 'bayes' and repeat == 1 and fold == 2")
    tested = np.isin(COHORT.ids, rows["patient_id"])
    alone = prognosa.train(COHORT.take(~tested)).predict(COHORT.take(tested))
    assert rows["risk"].to_numpy() == pytest.approx(alone.risk)


def test_survival_scores_can_be_recomputed_from_the_predictions_with_scikit_survival(result):
    ours, rows = result.metrics["models"]["bayes"], scored(result.predictions)
    everyone = Surv.from_arrays(TRUTH["event"], TRUTH["months"] + 1e-7 * ~TRUTH["event"])
    until = result.metrics["survival"]["last_supported_month"]

    def over_folds(score):
        folds = rows.groupby(["repeat", "fold"])
        return np.mean([score(fold, everyone[np.isin(COHORT.ids, fold["patient_id"])]) for _, fold in folds])

    expected = {
        "harrell_c": lambda fold, _: peer.concordance_index_censored(
            fold["event"], fold["months"], fold["risk"]
        )[0],
        "uno_c": lambda fold, y: peer.concordance_index_ipcw(everyone, y, fold["risk"], tau=until)[0],
        "brier_36": lambda fold, y: peer.brier_score(everyone, y, fold["survival_36"], 36)[1][0],
        "auc_36": lambda fold, y: peer.cumulative_dynamic_auc(everyone, y, -fold["survival_36"], 36)[0][0],
    }
    assert {key: ours[key]["value"] for key in expected} == pytest.approx(
        {key: over_folds(score) for key, score in expected.items()}, abs=1e-6
    )
    null = result.metrics["models"]["km"]
    assert null["harrell_c"]["value"] == 0.5
    skill = 1 - ours["integrated_brier"]["value"] / null["integrated_brier"]["value"]
    assert ours["brier_skill"]["value"] == pytest.approx(skill)


def test_label_scores_can_be_recomputed_with_scikit_learn(result):
    ours, rows = result.metrics["models"]["bayes"], scored(result.predictions)
    folds = rows.groupby(["repeat", "fold"])
    aucs = [classification.roc_auc_score(fold["true"], fold["probability_squamous"]) for _, fold in folds]
    expected = {
        "accuracy": classification.accuracy_score(rows["true"], rows["label"]),
        "balanced_accuracy": classification.balanced_accuracy_score(rows["true"], rows["label"]),
        "log_loss": classification.log_loss(rows["true"], rows["probability_squamous"]),
        "auc:squamous": np.mean(aucs),
    }
    assert {key: ours[key]["value"] for key in expected} == pytest.approx(expected, abs=1e-6)
    first = rows[rows["repeat"] == 1]
    assert (
        result.metrics["label"]["confusion"]
        == classification.confusion_matrix(first["true"], first["label"]).tolist()
    )


def test_a_real_gain_is_claimed_with_a_paired_interval(result):
    gain = result.metrics["differences"]["bayes"]["baseline"]["harrell_c"]
    ours, theirs = (result.metrics["models"][name]["harrell_c"] for name in ("bayes", "baseline"))
    assert gain["value"] == pytest.approx(ours["value"] - theirs["value"])
    assert gain["low"] > 0
    assert result.verdict.startswith("There is prognostic information in")
    assert "Adding radiology, pathology and expression to clinical improved" in result.verdict
    assert f"{gain['low']:+.3f} to {gain['high']:+.3f}" in result.verdict
    assert json.loads(json.dumps(result.summary, allow_nan=False))["gain"] == gain


def test_ablation_matches_evaluating_those_modalities(result):
    ablation = result.metrics["ablation"]
    pair = evaluate(COHORT, folds=3, repeats=2, modalities="clinical,expression").summary
    assert ablation["expression"]["added"]["harrell_c"] == pytest.approx(pair["harrell_c"])
    assert ablation["expression"]["gain_when_added"]["harrell_c"] == pytest.approx(pair["gain"])
    assert ablation["clinical"]["alone"]["harrell_c"] == result.metrics["models"]["baseline"]["harrell_c"]
    losses = {
        name: found["loss_when_left_out"]["mean_class_auc"]["value"] for name, found in ablation.items()
    }
    assert losses["expression"] > 0.02 > losses["radiology"]


def test_subgroups_add_up_and_a_model_of_the_truth_is_calibrated(result):
    splits = {split["column"]: split["rows"] for split in result.metrics["subgroups"]}
    assert list(splits) == ["sex", "age", "stage", "site", "modalities"]
    for rows in splits.values():
        assert sum(row["events"] for row in rows) == COHORT.outcome.event.sum()
    assert [row["group"] for row in splits["stage"]] == ["I", "II", "III", "IV"]
    for found in result.metrics["survival"]["calibration"]["bayes"]:
        assert found["observed_over_expected"]["low"] < 1 < found["observed_over_expected"]["high"]
        assert found["slope"]["low"] < 1.1 and found["slope"]["high"] > 0.9


def test_the_log_rank_test_is_lifelines_and_is_also_given_corrected(result):
    rows = scored(result.predictions).query("repeat == 1")
    expected = multivariate_logrank_test(rows["months"], rows["risk_group"], rows["event"])
    found = result.metrics["survival"]["risk_groups"]["log_rank"]
    assert found["statistic"] == pytest.approx(expected.test_statistic, abs=1e-6)
    assert found["corrected_p"] == pytest.approx(expected.p_value**0.5, rel=1e-6)


def test_shuffled_outcomes_give_chance_concordance_and_few_claims():
    summaries = []
    for seed in range(6):
        shuffled = COHORT.outcome.take(np.random.default_rng(seed).permutation(300))
        summaries.append(evaluate(replace(SURVIVAL_ONLY, outcome=shuffled), seed=seed).summary)
    assert np.mean([summary["harrell_c"]["value"] for summary in summaries]) == pytest.approx(0.5, abs=0.03)
    # The test of added value errs one time in twenty, and the interval hardly ever.
    assert sum(summary["answer"] == "better" for summary in summaries) <= 1
    assert all(summary["gain"]["low"] < 0 for summary in summaries)


@pytest.mark.parametrize("model", ["bayes", "cox", "km"])
def test_changing_test_patients_outcomes_changes_no_prediction(tmp_path, model):
    pd.DataFrame({"patient_id": COHORT.ids[:60], "fold": 1}).to_csv(tmp_path / "folds.csv", index=False)
    tested, outcome = np.arange(300) < 60, COHORT.outcome
    changed = replace(
        COHORT,
        outcome=Outcome(np.where(tested, 500 - outcome.months, outcome.months), outcome.event ^ tested),
        label=np.where(tested, "something new", COHORT.label),
    )
    before, after = (evaluate(cohort, model, folds=tmp_path / "folds.csv") for cohort in (COHORT, changed))
    pd.testing.assert_frame_equal(before.predictions, after.predictions, check_exact=True)


def test_the_same_seed_and_the_predictions_as_a_folds_file_give_the_same_result(tmp_path):
    first = evaluate(SURVIVAL_ONLY, folds=3, repeats=2, seed=4)
    assert evaluate(SURVIVAL_ONLY, folds=3, repeats=2, seed=4).metrics == first.metrics
    first.predictions.to_csv(tmp_path / "folds.csv", index=False)
    again = evaluate(SURVIVAL_ONLY, folds=tmp_path / "folds.csv", seed=4)
    pd.testing.assert_frame_equal(again.predictions, first.predictions)
    assert len(set(first.metrics["survival"]["by_repeat"]["bayes"])) == 2


def test_baselines_are_fitted_only_when_asked_for_and_only_once(fits):
    result = evaluate(SURVIVAL_ONLY, folds=2, baseline="Age, stage")
    assert len(result.predictions) == 300
    assert len(fits) == 2
    assert "Adding the rest of clinical, radiology, pathology and expression to age and" in result.verdict
    assert result.metrics["models"]["baseline"]["inputs"] == "age and stage"
    assert fits[2:] == [("bayes", ["clinical"])] * 2 + [("km", [])] * 2


def test_one_modality_is_compared_with_kaplan_meier_or_with_a_named_baseline():
    assert (
        "Using expression improved Harrell's C from 0.500"
        in evaluate(SURVIVAL_ONLY, folds=2, modalities=["expression"]).verdict
    )
    rival = evaluate(SURVIVAL_ONLY, folds=2, modalities=["expression"], baseline=["clinical"])
    assert "Using expression in place of clinical" in rival.verdict


def test_a_horizon_past_follow_up_is_unavailable_and_the_others_are_reported():
    outcome = COHORT.outcome
    short = Outcome(np.minimum(outcome.months, 48), outcome.event & (outcome.months < 48))
    result = evaluate(replace(SURVIVAL_ONLY, outcome=short), folds=2)
    assert result.metrics["survival"]["horizons"] == [12, 36]
    assert "at 60 months: follow-up supports months 0 to 48" in result.metrics["unavailable"][0]
    assert result.predictions["survival_60"].isna().all()


def test_other_deaths_are_calibrated_as_cumulative_incidence():
    outcome = COHORT.outcome
    other = outcome.event & (np.arange(300) % 2 == 0)
    competing = Outcome(outcome.months, outcome.event & ~other, other_death=other)
    result = evaluate(replace(SURVIVAL_ONLY, outcome=competing), folds=3)
    found = result.metrics["survival"]["calibration"]["bayes"][-1]
    assert found["predicted"] == pytest.approx(result.predictions["incidence_event_60"].mean())
    for cause in (found, found["other_death"]):
        assert cause["observed"]["low"] < cause["predicted"] < cause["observed"]["high"]


def test_a_patient_with_only_a_label_is_scored_on_that_alone():
    months = np.where(np.arange(300) < 40, np.nan, COHORT.outcome.months)
    label = np.where((np.arange(300) >= 30) & (np.arange(300) < 55), None, COHORT.label)
    cohort = replace(COHORT, outcome=Outcome(months, COHORT.outcome.event & (months > 0)), label=label)
    flow = evaluate(cohort, folds=2).metrics["cohort"]
    assert [flow[key] for key in ("blank", "tested", "with_outcome", "labelled")] == [10, 290, 260, 275]


def test_a_class_that_a_fold_never_saw_gets_no_probability():
    label = np.where(np.arange(300) == 0, "rare", COHORT.label)
    result = evaluate(replace(COHORT, outcome=None, label=label), folds=2)
    assert result.predictions.filter(like="probability_").sum(
        axis=1, skipna=False
    ).to_numpy() == pytest.approx(1)
    assert result.metrics["models"]["bayes"]["recall:rare"]["value"] == 0


def test_too_few_events_give_no_verdict():
    event = COHORT.outcome.event & (np.cumsum(COHORT.outcome.event) <= 6)
    result = evaluate(replace(SURVIVAL_ONLY, outcome=Outcome(COHORT.outcome.months, event)), folds=2)
    assert result.verdict.startswith(
        "No verdict on the ranking of patients by risk: the tested patients include only 6"
    )


def test_a_prior_is_scored_against_the_same_model_without_it(tmp_path):
    lender = prognosa.train(replace(simulate(1500, seed=7, pathways=3).cohort, name="elsewhere", label=None))
    few = SURVIVAL_ONLY.take(slice(80))
    result = evaluate(few, folds=2, repeats=2, priors=[lender])
    unaided = evaluate(few, folds=2, repeats=2).metrics["models"]
    assert result.metrics["models"]["no prior"] == unaided["bayes"]
    assert result.metrics["models"]["baseline"] == unaided["baseline"]
    assert result.metrics["differences"]["bayes"]["no prior"]["integrated_brier"]["value"] != 0
    assert "with a prior from elsewhere" in result.report(tmp_path / "page.html").read_text()


def test_a_prior_that_has_met_the_patients_is_refused():
    with pytest.raises(InputError, match="would leak"):
        evaluate(SURVIVAL_ONLY, priors=[prognosa.train(SURVIVAL_ONLY)])


def test_images_are_read_and_scored(tmp_path):
    pytest.importorskip("SimpleITK")
    from prognosa.imaging.simulation import write_ct_cohort

    write_ct_cohort(tmp_path, patients=40)
    cohort = prognosa.read_cohort(tmp_path)
    (name,) = (name for name, modality in cohort.modalities.items() if modality.kind == "ct")
    result = evaluate(cohort, folds=2)
    assert result.predictions[f"weight_{name}"].gt(0).all()
    assert result.metrics["cohort"]["modalities"][name]["columns"] > 3


def test_a_setting_goes_to_the_models_that_have_it():
    design = evaluate(SURVIVAL_ONLY, ["bayes", "cox"], folds=2, settings={"penalty": "3"}).metrics["design"]
    assert design["settings"]["cox"]["penalty"] == 3
    assert "penalty" not in design["settings"]["bayes"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "bays"}, 'Did you mean "bayes"'),
        ({"baseline": "age,stge"}, 'Did you mean "stage"'),
        ({"modalities": ["rna"]}, 'no modality "rna"'),
        ({"modalities": []}, "No modality"),
        ({"settings": {"depth": 2}}, 'no setting "depth"'),
        ({"subgroups": ["smoker"]}, 'Did you mean "smoking"'),
        ({"months": [0]}, "above zero"),
    ],
)
def test_bad_choices_are_refused_before_any_fit(fits, keys, message):
    with pytest.raises(InputError, match=message):
        evaluate(COHORT, **keys)
    assert not fits


@pytest.mark.parametrize("name", [*FIVE, "glioma", "metabric"])
def test_real_cohorts_are_ranked_better_than_chance(data, name):
    metrics = evaluate(prognosa.read_cohort(data / name), folds=3).metrics
    assert metrics["models"]["bayes"]["harrell_c"]["low"] > 0.55
    assert metrics["survival"]["horizons"] == [12, 36, 60]
    assert metrics["survival"]["risk_groups"]["log_rank"]["p"] < 0.01
    assert "TCGA-" not in json.dumps(metrics)


def test_days_given_as_months_are_told_at_the_top():
    found = prognosa.evaluate(prognosa.simulate(200).cohort.only("clinical"), folds=2, months=[365, 1825])
    assert any("none of the months asked for" in caution for caution in found.metrics["cautions"])
