import json
import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import prognosa
from benchmarks.api_fuzzing import fuzz
from benchmarks.servers import Server, records
from benchmarks.soak import CLIENTS, soak
from prognosa.web import limits
from tests.guards.clinic import clinic, read

PATIENT = {"clinical": {"age": 68, "sex": "female", "stage": "Stage II", "smoking": "smoker"}}


def ask(api, operation, patients, **more):
    response = api.post(f"/api/{operation}", json={"patients": patients, **more})
    assert response.status_code == 200, response.text
    return response.json()


def refusals(api, operation="predict", **request):
    response = api.post(f"/api/{operation}", **request)
    assert response.status_code == 422, response.text
    return response.json()["detail"]


def assert_same(answers, frame, tolerance=1e-5):
    answers = pd.DataFrame(answers)
    assert list(answers) == list(frame)
    for column in frame:
        if frame[column].dtype.kind == "f" and column != "cautions":
            np.testing.assert_allclose(
                answers[column].astype(float), frame[column], atol=tolerance, rtol=tolerance
            )
        else:
            assert answers[column].tolist() == ["" if pd.isna(cell) else cell for cell in frame[column]]


def test_the_api_the_cli_and_the_library_give_the_same_forecasts(
    api, cli, model, saved, new, new_folder, patients, tmp_path
):
    assert cli("predict", saved, new_folder, "--out", tmp_path / "out.csv").status == 0
    answers = ask(api, "predict", patients)["patients"]
    assert_same(answers, pd.read_csv(tmp_path / "out.csv"))
    assert_same(answers, model.predict(new.cohort).to_frame())


def test_the_api_the_cli_and_the_library_give_the_same_contributions(
    api, cli, model, saved, new, new_folder, patients, tmp_path
):
    assert cli("explain", saved, new_folder, "--months", 24, "--out", tmp_path).status == 0
    answers = ask(api, "explain", patients, months=24)["patients"]
    rows = [{"patient_id": one["patient_id"], **row} for one in answers for row in one["contributions"]]
    assert_same(rows, pd.read_csv(tmp_path / "contributions.csv"))
    assert_same(rows, prognosa.explain(model, new.cohort, months=24).contributions)
    totals = [one["baseline"] + sum(reason["contribution"] for reason in one["reasons"]) for one in answers]
    np.testing.assert_allclose(totals, 1 - model.predict(new.cohort).survival(24), atol=1e-5)


def test_the_api_the_cli_and_the_library_give_the_same_advice(
    api, cli, model, saved, new, new_folder, patients, tmp_path
):
    assert cli("advise", saved, new_folder, "--budget", 0.4, "--out", tmp_path / "out.csv").status == 0
    answer = ask(api, "advise", patients, budget=0.4)
    rows = [one | {"reason": f"{one['reason']} {answer['scope']}"} for one in answer["patients"]]
    assert len({row["next_test"] for row in rows}) > 1
    table = pd.read_csv(tmp_path / "out.csv")
    for row, written in zip(rows, table.pop("alternatives").fillna(""), strict=True):
        ranked = row.pop("alternatives")
        assert [" + ".join(one["tests"]) for one in ranked] == [
            one.partition(" (")[0] for one in written.split("; ") if one
        ]
        assert not row["next_test"] or ranked[0]["tests"][0] == row["next_test"]
    assert_same(rows, table)
    assert_same(rows, prognosa.advise(model, new.cohort, budget=0.4).drop(columns="alternatives"))


def test_advice_about_a_risk_threshold_needs_its_month(api, model, new, patients):
    answer = ask(api, "advise", patients, threshold=0.3, months=36)["patients"]
    expected = prognosa.advise(model, new.cohort, threshold=0.3, months=36)
    assert [row["next_test"] for row in answer] == expected["next_test"].tolist()
    assert "needs its month" in str(refusals(api, "advise", json={"patients": patients, "threshold": 0.3}))


def test_a_real_cohort_with_gaps_and_wide_tables_gives_the_librarys_numbers(data, serving):
    cohort = prognosa.read_cohort(data / "tcga/blca")
    model, some = prognosa.train(cohort), cohort.take(np.arange(20))
    with serving(model) as api:
        assert_same(ask(api, "predict", records(some))["patients"], model.predict(some).to_frame())


def test_spelling_and_other_patients_in_the_request_change_nothing(api):
    typed = {"clinical": {"Age": " 68,0", "SEX": "Female", "stage": "II", "smoking": "smoker "}}
    dotted = {"clinical": {"age": "68.000", "sex": "female", "stage": "stage 2", "smoking": "smoker"}}
    alone = ask(api, "predict", [PATIENT])["patients"][0]["risk"]
    together = ask(api, "predict", [typed, PATIENT, dotted, {"pathology": {"grade": "G3"}}])["patients"]
    assert [one["risk"] for one in together[:3]] == pytest.approx([alone] * 3)


def test_months_past_follow_up_are_null_and_curves_end_there(api, model):
    answer = ask(api, "predict", [PATIENT], months=[12, 999], curves=True)
    (one,) = answer["patients"]
    assert one["survival_999"] is None
    assert answer["curve_months"][-1] == model.scale.end
    at = answer["curve_months"].index(12)
    assert [one[f"curve_{part}"][at] for part in ("low", "survival", "high")] == pytest.approx(
        [one[f"survival_12{part}"] for part in ("_low", "", "_high")]
    )


@pytest.mark.parametrize(
    ("values", "note"),
    [
        ({"age": 68, "sex": "other"}, '"other" was not learned'),
        ({"age": 68, "agee": 3}, "does not use these columns of clinical: agee"),
        ({"age": 108}, "training"),
        ({"age": None}, "whole training cohort"),
    ],
)
def test_what_is_unseen_unused_or_unusual_gets_a_note(api, values, note):
    assert any(note in each for each in ask(api, "predict", [{"clinical": values}])["notes"])


@pytest.mark.parametrize(
    ("patient", "path", "words"),
    [
        ({"clinical": {"age": "old"}}, ["clinical", "age"], '"old" is not a number'),
        ({"clinical": {"AGE": "1,234"}}, ["clinical", "AGE"], "is not a number"),
        ({"clinical": {"age": True}}, ["clinical", "age"], "true is not a number"),
        ({"clinical": {"age": [68]}}, ["clinical", "age"], "not a list"),
        ({"clinical": {"age": 10**400}}, ["clinical", "age"], "too large"),
        ({"clinical": {"age": "inf"}}, ["clinical", "age"], "too large"),
        ({"clinical": {"age": 68, "Age": 70}}, ["clinical", "Age"], "twice"),
        ({"clinical": {"sex": "f" * 500}}, ["clinical", "sex"], "longer than"),
        ({"clinical": {"years": 68}}, ["clinical"], "none of the model's columns"),
        ({"clinical": "clinical.csv"}, ["clinical"], "must be an object"),
        ({"clincal": {"age": 68}}, ["clincal"], 'Did you mean "clinical"'),
        ({"patient_id": {}}, ["patient_id"], "must be text"),
        ({"expression": {"GENE1": 8}}, ["expression"], "coverage"),
        ({"radiology": {"sphericity": 70}}, ["radiology", "sphericity"], "different scale"),
    ],
)
def test_a_bad_value_gets_422_that_names_the_field(api, patient, path, words):
    (problem,) = refusals(api, json={"patients": [PATIENT, patient]})
    assert problem["loc"] == ["body", "patients", 1, *path]
    assert words in problem["msg"]


@pytest.mark.parametrize(
    ("operation", "body", "path"),
    [
        ("predict", {}, ["patients"]),
        ("predict", {"patients": []}, ["patients"]),
        ("predict", {"patients": [{}] * (limits.PATIENTS + 1)}, ["patients"]),
        ("predict", {"patients": [3]}, ["patients", 0]),
        ("predict", {"patients": [PATIENT], "months": [12, -1]}, ["months", 1]),
        ("predict", {"patients": [PATIENT], "month": [12]}, ["month"]),
        ("explain", {"patients": [PATIENT], "months": 999}, ["months"]),
        ("advise", {"patients": [PATIENT], "budget": 0}, ["budget"]),
    ],
)
def test_a_bad_question_gets_422_that_names_the_key(api, operation, body, path):
    assert [problem["loc"] for problem in refusals(api, operation, json=body)] == [["body", *path]]


@pytest.mark.parametrize("body", [b"", b"{", b"\xff\xfe", b"[" * 100_000, b'{"patients": [{"\\ud800": 1}]}'])
def test_a_body_that_is_not_json_gets_422(api, body):
    assert "Invalid JSON" in refusals(api, content=body)[0]["msg"]


def test_nan_is_a_blank(api):
    blank, nan = ({"clinical": {"age": age, "sex": "male"}} for age in (None, float("nan")))
    answer = api.post("/api/predict", content=json.dumps({"patients": [blank, nan]})).json()["patients"]
    assert answer[0]["risk"] == answer[1]["risk"]


def test_every_bad_value_is_reported_at_once(api):
    patient = {"clinical": {"age": "x"}, "radiology": {"diameter_mm": "4 cm"}}
    assert [each["loc"][-1] for each in refusals(api, json={"patients": [patient]})] == ["age", "diameter_mm"]


cells = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=6) | st.floats(0, 100)
tests = {"clinical": ["age", "sex", "stage"], "pathology": ["grade", "necrosis_percent"]}
anyone = st.fixed_dictionaries(
    {}, optional={name: st.dictionaries(st.sampled_from(columns), cells) for name, columns in tests.items()}
)


@pytest.mark.parametrize(
    ("operation", "key"), [("predict", "risk"), ("explain", "prediction"), ("advise", "risk")]
)
@given(st.lists(anyone, min_size=1, max_size=3))
def test_any_values_get_a_chance_or_a_refusal(api, operation, key, people):
    response = api.post(f"/api/{operation}", content=json.dumps({"patients": people}))
    assert response.status_code in (200, 422)
    if response.status_code == 200:
        assert [0 <= one[key] <= 1 for one in response.json()["patients"]] == [True] * len(people)


def test_the_model_describes_its_columns_and_training(api):
    described, cohort = api.get("/api/model").json(), prognosa.simulate(500, seed=0).cohort
    assert [(each["name"], each["entry"]) for each in described["modalities"]] == [
        ("clinical", "form"),
        ("radiology", "form"),
        ("pathology", "form"),
        ("expression", "table"),
    ]
    age, _, stage, _ = described["modalities"][0]["columns"]
    ages = cohort.modalities["clinical"].table.to_frame()["age"]
    assert [age["low"], age["high"]] == pytest.approx(ages.quantile([0.01, 0.99]).tolist(), abs=1)
    assert stage["values"] == ["Stage I", "Stage II", "Stage III", "Stage IV"]
    assert described["lineage"][0]["events"] == cohort.outcome.event.sum()


def test_a_model_without_an_outcome_gives_a_subtype_and_no_advice(serving):
    with serving(prognosa.train(replace(prognosa.simulate(150).cohort, outcome=None))) as api:
        (forecast,) = ask(api, "predict", [PATIENT], curves=True)["patients"]
        (explained,) = ask(api, "explain", [PATIENT])["patients"]
        assert "risk" not in forecast
        assert explained["prediction"] == pytest.approx(forecast[f"probability_{explained['label']}"])
        assert refusals(api, "advise", json={"patients": [PATIENT]})


def test_openapi_lists_every_operation_with_the_models_own_columns(api):
    paths = api.get("/openapi.json").json()["paths"]
    assert {f"/api/{name}" for name in ("predict", "explain", "advise", "model", "health")} <= set(paths)
    body = paths["/api/predict"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert "age" in body["properties"]["patients"]["items"]["properties"]["clinical"]["properties"]


def test_schemathesis_finds_no_fault(server):
    run = fuzz(server, examples=8, phases="examples,fuzzing")
    assert run.returncode == 0, run.stdout + run.stderr


def test_concurrent_clients_each_get_their_own_answers(server, model, new):
    assert soak(server, model, new.cohort, lambda turn: turn < 10).outcomes == {"right": 10 * CLIENTS}


def test_a_network_gives_the_same_answers_while_other_threads_use_it(serving, new):
    settings = {"width": 16, "epochs": 3, "members": 2}
    network = prognosa.train(
        prognosa.simulate(200).cohort.only(["clinical", "radiology"]), "deepsurv", settings=settings
    )
    with serving(network) as api:
        server = Server(str(api.base_url), os.getpid())
        found = soak(server, network, new.cohort.only(network.preprocessors), lambda turn: turn < 2)
    assert found.outcomes == {"right": 2 * CLIENTS}


def test_a_code_may_be_given_by_its_meaning_and_an_identifier_as_null(serving):
    columns = {"mutated": {"codes": {0: "wild-type", 1: "mutant"}}}
    with serving(prognosa.train(read(clinic(), columns=columns))) as api:
        patients = [{"patient_id": None, "clinical": {"age": 60, "mutated": each}} for each in ("Mutant", 1)]
        worded, coded = ask(api, "predict", patients)["patients"]
        assert worded["risk"] == coded["risk"]
        assert "mutant" in [each["value"] for each in ask(api, "explain", patients)["patients"][1]["reasons"]]
