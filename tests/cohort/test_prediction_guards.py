"""New patients whose values are not on the model's scale."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import prognosa
from benchmarks.data import FIVE, UNTUNED
from prognosa.cohort.kinds import kind_of
from prognosa.features.preprocessor import Preprocessor


@pytest.fixture
def model(study):
    study.clinical["mutated"] = [0, 0, 1, 0] * 10
    return prognosa.train(study.read())


def review_modality(trained, modality):
    return kind_of(trained.kind).review(trained, modality, np.arange(modality.rows.max() + 1))


def predict(model, study, patients=40):
    for table in ("clinical", "expression", "outcomes"):
        setattr(study, table, getattr(study, table)[:patients])
    return model.predict(study.read(outcomes=False))


@pytest.mark.parametrize("patients", [1, 40])
@pytest.mark.parametrize("factor", [365.25, 12, 0.01])
def test_age_in_other_units_is_refused_with_both_ranges(model, study, patients, factor):
    low, high = study.clinical["age"].sort_values().iloc[[1, -2]]
    study.clinical["age"] *= factor
    with pytest.raises(
        prognosa.InputError, match=rf"age is on a different scale.* here, against {low:.4g} to {high:.4g}"
    ):
        predict(model, study, patients)


def test_our_own_measurements_of_images_only_get_a_note(study):
    trained = replace(study.read().modalities["clinical"], kind="ct")
    larger = replace(trained, table=replace(trained.table, numbers=trained.table.numbers * 100))
    assert "far outside" in review_modality(Preprocessor.fit(trained).preprocessor, larger)[-1]


def test_a_flag_coded_1_and_2_is_refused(model, study):
    study.clinical["mutated"] += 1
    with pytest.raises(prognosa.InputError, match="mutated is on a different scale"):
        predict(model, study)


@pytest.mark.parametrize("patients", [1, 40])
def test_raw_counts_for_log_values_are_refused(model, study, patients):
    study.expression.iloc[:, 1:] = np.round(2 ** study.expression.iloc[:, 1:])
    with pytest.raises(
        prognosa.InputError, match=r"different scale.* run from .* to .*, against .* to .* in training"
    ):
        predict(model, study, patients)


def test_poor_gene_coverage_is_refused_and_fair_coverage_is_reported(model, study):
    study.expression = study.expression.iloc[:, :-5]
    assert any("lacks 5 of the model's 30 genes" in note for note in predict(model, study).notes)
    study.expression = study.expression.iloc[:, :11]
    with pytest.raises(prognosa.InputError, match="has 10 of the model's 30 genes"):
        predict(model, study)


def test_an_outlier_only_gets_a_note(model, study):
    study.clinical.loc[3, "age"] = 120
    assert any("age is beyond the training range" in note for note in predict(model, study).notes)


def test_a_resaved_patient_alone_scores_as_in_the_clean_batch(model, study):
    clean = predict(model, study).to_frame()
    row = study.clinical[:1].rename(columns=lambda name: name.replace("_", " ").upper())
    row["STAGE"] = row["STAGE"].str.removeprefix("Stage ").str.lower()
    row["SEX"] = row["SEX"].str.upper() + " "
    study.files["clinical.csv"] = "New patient\n" + row.to_csv(index=False, sep=";", decimal=",")
    pd.testing.assert_frame_equal(predict(model, study, 1).to_frame(), clean[:1], rtol=1e-5)


def test_an_unseen_category_is_named_and_scored_as_a_blank(model, study):
    study.set("clinical", 0, "sex", None)
    blank = predict(model, study).to_frame()
    study.set("clinical", 0, "sex", "other")
    forecast = predict(model, study)
    pd.testing.assert_frame_equal(
        forecast.to_frame().drop(columns="cautions"), blank.drop(columns="cautions")
    )
    assert forecast.cautions.astype(bool).tolist() == [True] + [False] * 39
    assert any('sex: "other"' in note and "female, male" in note for note in forecast.notes)


def test_constant_and_identical_columns_do_not_stop_training(study):
    study.clinical = study.clinical.assign(sex="F", age_again=study.clinical["age"])
    model = prognosa.train(study.read())
    assert model.preprocessors["clinical"].constant == ("sex",)
    assert predict(model, study).to_frame()["risk"].notna().all()


@pytest.mark.parametrize("name", [*FIVE, *UNTUNED, "glioma", "ucsf_pdgm"])
def test_no_real_held_out_patient_is_refused_alone_or_in_a_batch(data, name):
    for modality in prognosa.read_cohort(data / name).modalities.values():
        entries = np.arange(len(modality.rows))
        preprocessor = Preprocessor.fit(modality.keep(entries[::2])).preprocessor
        for held_out in (entries[1::2], *entries[1::8, None]):
            assert review_modality(preprocessor, modality.keep(held_out)) == []


@pytest.mark.parametrize(("name", "counts"), [("pack_years", [20, 5, 40]), ("lnp", [1, 1, 2, 7])])
def test_none_where_a_zero_is_lacking_is_refused(study, name, counts):
    study.clinical[name] = np.resize(np.array(["None", *counts], object), 40)
    assert f'line 2 (patient 001), {name}: "None" could mean 0 or unknown' in study.refusal()
    study.set("clinical", 2, "age", "None")
    table = study.read().modalities["clinical"].table
    assert np.isnan(table.numbers[[0, 2], [table.number_columns.index(own) for own in (name, "age")]]).all()


@pytest.mark.parametrize("patients", [1, 3])
def test_a_new_patient_s_none_is_judged_by_what_the_model_learned(study, patients):
    study.clinical["nodes"] = [4, 1, 2, 0] * 10
    study.clinical["illnesses"] = ["None", "1", "2", "many"] * 10
    study.keys["clinical"]["categorical"] = ["illnesses"]
    model = prognosa.train(study.read())
    del study.keys["clinical"]["categorical"]
    study.set("clinical", 0, "age", None)
    clean = predict(model, study).risk[:patients]
    study.set("clinical", 0, "age", "None")
    np.testing.assert_allclose(predict(model, study, patients).risk, clean, rtol=1e-5)
    study.set("clinical", 0, "nodes", "none")
    with pytest.raises(prognosa.InputError, match="could mean 0 or unknown"):
        predict(model, study, patients)
