"""Estimators and splitters from other libraries, beside ours."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut, RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis, IPCRidge
from sksurv.metrics import concordance_index_censored
from sksurv.svm import FastSurvivalSVM
from sksurv.util import Surv

import prognosa
from prognosa.evaluation import held_out
from prognosa.features.features import Features
from prognosa.models.estimator import Estimate
from prognosa.support import parallel

SIMULATED = prognosa.simulate(240, seed=3)
COHORT = SIMULATED.cohort.only("clinical,pathology")
SURVIVAL_ONLY = replace(COHORT, label=None)


def forest():
    return RandomSurvivalForest(15, min_samples_leaf=10)


def test_an_outside_estimator_scores_as_it_does_alone_on_the_same_folds():
    result = prognosa.evaluate(SURVIVAL_ONLY, {"cox": CoxPHSurvivalAnalysis(alpha=5)}, folds=KFold(3))
    alone, predictions = [], result.predictions.set_index("patient_id")
    for train, test in KFold(3).split(COHORT.ids):
        coded, known, held = Features.fit(COHORT.take(train)), COHORT.outcome.take(train), COHORT.take(test)
        fitted = CoxPHSurvivalAnalysis(alpha=5).fit(
            coded.matrix(), Surv.from_arrays(known.event, known.months)
        )
        values = Features.code(coded.preprocessors, held).matrix()
        alone.append(
            concordance_index_censored(held.outcome.event, held.outcome.months, fitted.predict(values))[0]
        )
        theirs = [curve(36) for curve in fitted.predict_survival_function(values)]
        np.testing.assert_allclose(predictions.loc[held.ids, "survival_36"], theirs, atol=1e-9)
    assert result.metrics["models"]["cox"]["harrell_c"]["value"] == pytest.approx(np.mean(alone), abs=1e-6)


def test_a_forest_runs_beside_ours_with_any_workers_and_gets_a_report(tmp_path):
    distributed = pytest.importorskip("distributed")
    models = {"bayes": "bayes", "forest": forest()}
    with prognosa.workers(jobs=1):
        alone = prognosa.evaluate(COHORT, models, folds=KFold(3))
    with prognosa.workers(jobs=2):
        assert prognosa.evaluate(COHORT, models, folds=KFold(3)).predictions.equals(alone.predictions)
    with distributed.LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        with prognosa.workers(cluster=cluster.scheduler_address):
            remote = prognosa.evaluate(COHORT, models, folds=KFold(3))
        assert remote.predictions.equals(alone.predictions)
        assert remote.verdict == alone.verdict
    assert "outside estimator" in alone.report(tmp_path).read_text()
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["models"]["forest"]["harrell_c"]["value"] > 0.6
    assert metrics["models"]["forest"]["accuracy"]["value"] is None
    assert prognosa.evaluate(COHORT, forest(), folds=3).report(tmp_path / "first.html").exists()


@pytest.mark.parametrize(
    "estimator",
    [
        CoxnetSurvivalAnalysis(alphas=[0.03]),
        make_pipeline(StandardScaler(), FastSurvivalSVM(alpha=0.001, max_iter=20)),
        prognosa.BayesCox(),
    ],
    ids=["no curves", "pipeline", "ours"],
)
def test_an_estimator_without_curves_of_its_own_gets_calibrated_ones(estimator):
    new = prognosa.simulate(1500, seed=4)
    forecast = prognosa.train(COHORT, estimator).predict(new.cohort.only("clinical,pathology"))
    truth = new.true_survival([36])[:, 0]
    assert abs(forecast.survival(36).mean() - truth.mean()) < 0.05
    assert np.corrcoef(forecast.survival(36), truth)[0, 1] > 0.6


def test_an_outside_estimator_is_explained_but_not_saved(tmp_path):
    model = prognosa.train(COHORT.only("clinical"), CoxPHSurvivalAnalysis(alpha=5))
    patients = COHORT.only("clinical").take(np.arange(3))
    attribution = prognosa.explain(model, patients).main.attribution
    assert np.abs(attribution.gap).max() < 1e-6
    # In a Cox model, a column's value has the sign of its part of the score.
    own = np.array(model.preprocessors["clinical"].sources) == "age"
    age = model.code(patients).matrix()[:, own] @ model.estimator.fitted.coef_[own]
    assert model.preprocessors["clinical"].columns[0] == "age"
    assert (np.sign(attribution.values[:, 0]) == np.sign(age)).all()
    with pytest.raises(prognosa.InputError, match=r"CoxPHSurvivalAnalysis is not one of .* holds no code"):
        model.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_the_fallback_explains_many_features_as_the_exact_method_does(monkeypatch):
    model = prognosa.train(replace(SIMULATED.cohort, label=None))
    patients = SIMULATED.cohort.take(SIMULATED.cohort.has("expression")).take(np.arange(2))
    exact = prognosa.explain(model, patients).main.attribution.values
    monkeypatch.setattr(type(model.estimator), "attribution", "coalitions")
    sampled = prognosa.explain(model, patients).main.attribution.values
    assert exact.shape[1] > 40
    assert np.abs(sampled - exact).sum() < 0.05 * np.abs(exact).sum()


@dataclass(frozen=True)
class Exponential(prognosa.Estimator):
    curve: np.ndarray
    predicts_classes = False

    @classmethod
    def fit(cls, training, settings):
        return cls(np.exp(-training.months * training.outcome.event.sum() / training.outcome.months.sum()))

    def estimate(self, features, bands=True, device="auto"):
        return Estimate(features.present * 0.0, features.matrix(), np.tile(self.curve, (features.size, 1)))


def test_a_subclass_of_estimator_needs_no_registering():
    scores = prognosa.evaluate(COHORT, ["bayes", Exponential], folds=3).metrics["models"]
    assert scores["Exponential"]["harrell_c"]["value"] == 0.5


def test_splitters_give_repeats_and_keep_groups_together():
    repeated = prognosa.evaluate(COHORT, "km", folds=RepeatedStratifiedKFold(n_splits=3, n_repeats=2))
    assert repeated.predictions.groupby("repeat")["patient_id"].nunique().tolist() == [240, 240]
    sites = np.array([f"site {row % 7}" for row in range(len(COHORT))], dtype=object)
    cohort = replace(COHORT, annotations={"site": sites})
    folds = prognosa.evaluate(cohort, "km", folds=GroupKFold(3), group_by="site").predictions
    assert (
        folds.groupby(folds["patient_id"].map(dict(zip(COHORT.ids, sites, strict=True))))["fold"].nunique()
        == 1
    ).all()
    with pytest.raises(prognosa.InputError, match="of another site"):
        prognosa.evaluate(cohort, "km", folds=KFold(3), group_by="site")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"folds": LeaveOneOut()}, "must test 2 or more"),
        ({"folds": GroupKFold(3)}, "given as group_by"),
        ({"model": RandomSurvivalForest}, "is no model"),
        ({"model": [forest(), forest()]}, "Two models are called RandomSurvivalForest"),
        ({"model": {"baseline": "bayes"}}, 'keep the name "baseline"'),
    ],
)
def test_what_cannot_be_evaluated_is_refused(arguments, message):
    with pytest.raises(prognosa.InputError, match=message):
        prognosa.evaluate(COHORT, **arguments)


def test_baselines_fitted_on_first_use_keep_to_the_workers_of_the_call(monkeypatch):
    seen, run = [], held_out.parallel_map
    monkeypatch.setattr(
        held_out, "parallel_map", lambda *given: (seen.append(parallel._jobs.get()), run(*given))[1]
    )
    with prognosa.workers(1):
        result = prognosa.evaluate(COHORT, folds=2)
    assert result.metrics and seen == [1, 1]


def test_a_search_around_an_estimator_of_time_ranks_the_right_way():
    search = GridSearchCV(IPCRidge(), {"alpha": [1.0, 10.0]}, cv=2)
    scores = prognosa.evaluate(SURVIVAL_ONLY, {"search": search}, folds=2).scores.set_index(
        ["model", "metric"]
    )
    assert scores.loc[("search", "harrell_c"), "value"] > 0.55
