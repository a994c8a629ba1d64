"""The library as a Python user meets it: frames, scikit-learn, reprs and types."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sksurv.datasets import load_gbsg2
from sksurv.metrics import as_integrated_brier_score_scorer, concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator

import prognosa
from prognosa import BayesCox, Cohort

X, Y = load_gbsg2()
OUTCOME = {"time": "time", "unit": "days", "event": "cens", "event_value": True}
TABLE = X.join(pd.DataFrame(Y))


def test_bayes_cox_follows_scikit_learn():
    gappy = X.assign(
        age=X["age"].mask(X.index % 9 == 0), horTh=X["horTh"].astype(object).mask(X.index % 7 == 0)
    )
    assert cross_val_score(BayesCox(), gappy, Y, cv=KFold(3, shuffle=True, random_state=0)).mean() > 0.67
    search = GridSearchCV(BayesCox(), {"scale": [0.001, 0.3]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"scale": 0.3}
    assert not hasattr(clone(search.best_estimator_), "model_")
    numbers = X.select_dtypes("number")
    piped = pickle.loads(pickle.dumps(make_pipeline(StandardScaler(), BayesCox()).fit(numbers, Y)))
    theirs = concordance_index_censored(Y["cens"], Y["time"], piped.predict(numbers))[0]
    assert piped.score(numbers, Y) == pytest.approx(theirs, abs=1e-4)


def test_bayes_cox_gives_curves_in_the_unit_of_its_times():
    fitted = BayesCox().fit(X, Y)
    times, curve = kaplan_meier_estimator(Y["cens"], Y["time"])
    predicted = np.mean([patient(1000) for patient in fitted.predict_survival_function(X)])
    assert predicted == pytest.approx(curve[times <= 1000][-1], abs=0.02)
    scorer = as_integrated_brier_score_scorer(BayesCox(), times=np.linspace(300, 1800, 6)).fit(X, Y)
    assert -0.2 < scorer.score(X, Y) < 0
    with pytest.raises(prognosa.InputError, match="structured array"):
        BayesCox().fit(X, Y["time"])


def test_frames_with_a_default_index_join_where_they_are_parts_of_one_table():
    later = TABLE.loc[TABLE["age"] > 50, ["progrec", "estrec"]]
    cohort = Cohort.from_frames({"clinical": TABLE[["age", "pnodes"]], "receptors": later}, TABLE, **OUTCOME)
    assert (cohort.has("receptors") == (TABLE["age"] > 50)).all()
    left, right = (
        TABLE.assign(case=TABLE.index.astype(str)),
        pd.DataFrame({"ID": TABLE.index[::-1], "dose": 1}),
    )
    with pytest.raises(prognosa.InputError, match="identifies patients"):
        Cohort.from_frames({"doses": right}, left, **OUTCOME)
    for unsure in (
        later.reset_index(drop=True),
        TABLE[["age", "progrec"]].sort_values("age", ignore_index=True),
    ):
        with pytest.raises(prognosa.InputError, match="identifies patients"):
            Cohort.from_frames({"receptors": unsure}, TABLE, **OUTCOME)


def test_results_follow_the_order_given_and_the_fit_ignores_it(tmp_path):
    named = TABLE.assign(patient_id=[f"P{row:03}" for row in TABLE.index])
    shuffled = named.sample(frac=1, random_state=0)
    first, second = (Cohort.from_frames({"clinical": rows}, rows, **OUTCOME) for rows in (named, shuffled))
    assert second.ids.tolist() == shuffled["patient_id"].tolist()
    model = prognosa.train(second)
    in_order = prognosa.train(first).predict(first).survival(36)
    for given in (second, shuffled, shuffled.drop(columns="patient_id")):
        np.testing.assert_allclose(model.predict(given).survival(36), in_order[shuffled.index], atol=1e-9)
    assert prognosa.evaluate(first, folds=2).metrics == prognosa.evaluate(second, folds=2).metrics
    own = np.arange(len(shuffled)) // 400
    tested = prognosa.evaluate(second, "km", folds=PredefinedSplit(own)).predictions.set_index("patient_id")
    assert (tested.loc[shuffled["patient_id"], "fold"] == own + 1).all()

    shuffled.to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "cohort.toml").write_text('[[modality]]\nname = "clinical"\nfile = "new.csv"')
    assert model.predict(prognosa.read_cohort(tmp_path, outcomes=False)).ids.tolist() == second.ids.tolist()


def test_a_plain_frame_is_shared_among_the_modalities_and_names_come_in_any_form(tmp_path):
    parts = {"clinical": TABLE[["age", "pnodes", "tgrade"]], "receptors": TABLE[["progrec", "estrec"]]}
    cohort = Cohort.from_frames(parts, TABLE, **OUTCOME)
    early, late = cohort.take(np.arange(400)), cohort.take(np.arange(400, len(cohort)))
    model = prognosa.train(early, modalities="clinical,receptors")
    np.testing.assert_array_equal(model.predict(X).risk, model.predict(cohort).risk)
    alone = model.predict(X[["age", "pnodes", "tgrade"]]).risk
    np.testing.assert_array_equal(alone, model.predict(cohort, modalities={"clinical"}).risk)
    model.save(tmp_path)
    assert len(prognosa.explain(tmp_path, X.head(2)).contributions)
    assert len(prognosa.update(tmp_path, late).summary.lineage) == 2


def test_what_users_hold_describes_itself_and_their_text_stays_text():
    table = TABLE.rename(columns={"age": "<b>age</b>"})
    cohort = Cohort.from_frames({"<i>": table}, table, name="<script>", **OUTCOME)
    model = prognosa.train(cohort)
    assert repr(model.summary).endswith("from <script> (686 patients, 299 events)")
    for held in (cohort, model, model.predict(cohort), prognosa.evaluate(cohort, folds=2)):
        page = held._repr_html_()
        assert len(repr(held)) < 150 and "<table" in page
        assert not any(tag in page for tag in ("<b>", "<i>", "<script>"))


def test_every_public_name_loads_and_a_type_checker_knows_it(tmp_path):
    assert all(getattr(prognosa, name).__doc__ for name in prognosa.__all__)
    script = tmp_path / "script.py"
    script.write_text(
        "import prognosa\nprognosa.evalute(1)\nprognosa.train(1)\nprognosa.load('m').save('n')\n"
    )
    checked = subprocess.run([sys.executable, "-m", "mypy", script], capture_output=True, text=True)
    assert [line.split(":")[1] for line in checked.stdout.splitlines() if ": error" in line] == ["2", "3"]


def test_the_reference_shows_every_public_name_and_only_members_that_exist():
    page = (Path(__file__).parents[2] / "docs/reference/python-api.md").read_text(encoding="utf-8")
    shown = dict(re.findall(r"::: prognosa\.(\w+)\n(?: +options: { members: \[(.*)\] })?", page))
    assert set(shown) == set(prognosa.__all__)
    for name, members in shown.items():
        for member in filter(None, members.split(", ")):
            assert getattr(getattr(prognosa, name), member).__doc__, f"{name}.{member}"


def test_bayes_cox_takes_a_resample_and_columns_scaled_from_0_to_1():
    rows = np.random.default_rng(0).integers(len(X), size=len(X))
    assert BayesCox().fit(X.iloc[rows], Y[rows]).score(X, Y) > 0.65
    numbers, older = X.select_dtypes("number"), (X["age"] > 35).to_numpy()
    piped = make_pipeline(MinMaxScaler().set_output(transform="pandas"), BayesCox())
    assert np.isfinite(piped.fit(numbers[older], Y[older]).predict(numbers)).all()


def test_a_frame_may_have_several_index_levels_and_a_timedelta():
    plain = Cohort.from_frames({"clinical": X}, TABLE.assign(time=TABLE["time"] + 0.25), **OUTCOME)
    table = TABLE.assign(time=pd.to_timedelta(TABLE["time"] + 0.25, "D"), patient_id=plain.ids)
    table = table.set_index(["patient_id", "horTh"])
    cohort = Cohort.from_frames({"clinical": table}, table, **OUTCOME)
    np.testing.assert_allclose(cohort.outcome.months, plain.outcome.months)
    np.testing.assert_allclose(
        prognosa.train(cohort).predict(table).risk, prognosa.train(plain).predict(X).risk, atol=1e-4
    )
