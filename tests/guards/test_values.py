"""Typing errors, codes for a blank, impossible values and other units."""

import numpy as np
import pandas as pd
import pytest

import prognosa
from prognosa import InputError
from prognosa.cohort.summary import describe
from prognosa.evaluation.columns import find_column
from prognosa.features.strays import stray_notes
from tests.guards.clinic import clinic, genes, new, read


def with_cell(frame, column, value, rows=0):
    frame = frame.astype({column: object})
    frame.loc[frame.index[rows], column] = value
    return frame


@pytest.mark.parametrize(
    ("column", "typed"), [("age", 1957), ("age", 620), ("weight", 7200), ("size_mm", 250000)]
)
def test_one_typing_error_in_training_moves_nothing_and_is_named(model, column, typed):
    cohort, patients = read(with_cell(clinic(), column, typed)), read(new(300))
    clean, spoilt = model.predict(patients), prognosa.train(cohort).predict(patients)
    assert np.abs(clean.survival(36) - spoilt.survival(36)).mean() < 0.006
    assert (clean.risk_group != spoilt.risk_group).mean() < 0.04
    assert f"{column}: {typed} (patient S0N0000)" in describe(cohort, stray_notes(cohort))


@pytest.mark.parametrize(
    ("code", "in_training"), [(999, False), (-99, False), (999, True), (99, True), (-1, True)]
)
def test_a_code_for_a_blank_is_blank_alone_and_in_a_batch(model, code, in_training):
    if in_training:
        model = prognosa.train(read(with_cell(clinic(), "nodes_positive", code, slice(20))))
    blank = model.predict(read(with_cell(new(40), "nodes_positive", None)))
    for patients in (1, 40):
        forecast = model.predict(read(with_cell(new(40), "nodes_positive", code)[:patients]))
        assert forecast.risk[0] == pytest.approx(blank.risk[0], abs=1e-6)
        assert "nodes_positive holds a code for a missing value" in forecast.cautions[0]


def test_999_is_a_measurement_where_training_had_such_values_whatever_the_batch():
    frame = clinic()
    model = prognosa.train(read(frame.assign(marker=frame.pop("age") ** 2 / 4)))
    batch = with_cell(clinic(40, 1).drop(columns="age").assign(marker=np.arange(40) % 9 + 290), "marker", 999)
    nearly = with_cell(batch, "marker", 998.9)
    allow = {"options": {"clinical": {"allow": ["marker"]}}}
    risks = [model.predict(read(patients, **allow)).risk[0] for patients in (batch, nearly)]
    assert risks[0] == pytest.approx(risks[1], abs=1e-4)


@pytest.mark.parametrize("patients", [1, 30])
@pytest.mark.parametrize(
    ("column", "value"),
    [
        *(("age", value) for value in (400, 130, -70, "true")),
        *(("percent_necrosis", value) for value in (600, -5)),
        *(("nodes_positive", value) for value in (-3, "true")),
        ("weight", 0),
        ("weight", 72000),
        ("mutated", 2),
    ],
)
def test_what_cannot_be_is_refused_by_patient_and_column(model, patients, column, value):
    with pytest.raises(InputError, match=f"patient S1N0000, {column}[: ]"):
        model.predict(read(with_cell(new(30), column, value)[:patients]))


def test_bounds_give_way_to_training_data_that_pass_them():
    frame = clinic()
    frame = frame.assign(age=(frame["age"] - 27) * 3, size_mm=np.log(frame["size_mm"] / 22))
    model = prognosa.train(read(frame))
    assert model.code(model.prepare(read(frame))[0]).blocks["clinical"].imputed is None


@pytest.mark.parametrize(
    ("column", "factor", "patients"),
    [
        *(("size_mm", 0.1, patients) for patients in (3, 9, 200)),
        ("size_mm", 10, 3),
        ("size_mm", 1000, 1),
        ("weight", 2.2046, 6),
        ("percent_necrosis", 0.01, 9),
    ],
)
def test_a_batch_in_other_units_is_refused_at_any_size(model, column, factor, patients):
    batch = new(patients)
    with pytest.raises(InputError, match=f"{column}.* is on a different scale"):
        model.predict(read(batch.assign(**{column: batch[column] * factor})))


@pytest.mark.parametrize("column", ["age", "size_mm", "nodes_positive", "weight"])
@pytest.mark.parametrize("end", ["nsmallest", "nlargest"])
def test_a_batch_of_the_most_extreme_patients_is_not_taken_for_other_units(model, column, end):
    assert len(model.predict(read(getattr(new(1000), end)(100, column)))) == 100


def test_a_value_beyond_the_training_range_is_in_its_own_rows_cautions(model, tmp_path):
    model.save(tmp_path / "model")
    batch = with_cell(clinic()[:3], "weight", 132)
    cautions = prognosa.load(tmp_path / "model").predict(read(batch)).to_frame()["cautions"]
    assert cautions[0].startswith("weight is beyond the training range of ")
    assert cautions[1:].tolist() == ["", ""]


def test_cross_validated_predictions_carry_cautions():
    predictions = prognosa.evaluate(read(with_cell(clinic(), "weight", 190)), folds=2).predictions
    assert "weight is beyond" in predictions.set_index("patient_id")["cautions"]["S0N0000"]


def test_a_combination_that_no_training_patient_had_gets_a_caution():
    frame = clinic()
    grade = np.arange(300) % 3 + 2
    frame = frame.assign(grade=grade, histology=np.where(grade == 4, "glioblastoma", "astrocytoma"))
    model, odd = prognosa.train(read(frame)), with_cell(frame[:3], "histology", "glioblastoma")
    assert model.predict(read(odd)).cautions.tolist() == [
        "No training patient had grade 2 with histology glioblastoma.",
        "",
        "",
    ]
    updated = prognosa.update(model, read(odd[:1].assign(months=7.7, age=55)))
    assert updated.predict(read(odd)).cautions[0] == ""


@pytest.fixture(scope="module", params=[0.0, 7.0], ids=["z-scores", "logs"])
def profiled(request):
    frame = clinic(150)
    model = prognosa.train(
        read(frame, {"rna": genes(frame.index, centre=request.param)}, kinds={"rna": "expression"})
    )

    def predict(change, patients):
        batch = new(20)
        rna = change(genes(batch.index, seed=1, centre=request.param))[:patients]
        return model.predict(read(batch[:patients], {"rna": rna}, kinds={"rna": "expression"}))

    return predict


@pytest.mark.parametrize("patients", [1, 9])
@pytest.mark.parametrize(
    "change",
    [lambda x: x.rank(axis=1), lambda x: x.rank(axis=1, pct=True), lambda x: x * 0, lambda x: 2**x * 10],
    ids=["ranks", "percentiles", "zeros", "counts"],
)
def test_expression_on_another_scale_is_refused(profiled, change, patients):
    with pytest.raises(InputError, match="different scale"):
        profiled(change, patients)


@pytest.mark.parametrize(
    ("spoilt", "why"),
    [(np.r_[1.0, 1, 1, [np.nan] * 197], "of the genes are filled in"), (0, "another scale")],
)
def test_one_patients_unusable_genes_do_not_count_as_a_test(profiled, spoilt, why):
    forecast = profiled(lambda x: pd.concat([x[:1] * spoilt, x[1:]]), 20)
    assert forecast.risk[0] == pytest.approx(profiled(lambda x: x[1:], 20).risk[0], abs=1e-6)
    assert forecast.present[:, 1].tolist() == [False] + [True] * 19
    assert why in forecast.cautions[0]


def test_a_patient_unlike_every_training_patient_in_a_constant_column_gets_a_caution():
    model = prognosa.train(read(clinic().assign(sex="female", stage=1)))
    cautions = model.predict(read(clinic()[:3].assign(sex=["F", "M", "F"], stage=["IA", "I", "IV"]))).cautions
    assert [caution.partition(" in every training patient")[0] for caution in cautions] == [
        "",
        "sex was female",
        "stage was 1",
    ]


def test_logarithms_of_zero_are_not_read_as_average():
    frame = clinic(60)
    rna = genes(frame.index, 20)
    with pytest.raises(InputError, match=r"Take log\(x \+ 1\)"):
        read(frame, {"rna": rna.mask(rna < -1, -np.inf)}, kinds={"rna": "expression"})


def test_advice_and_explanations_carry_cautions(tmp_path):
    frame, burdens = clinic(120), {"clinical": {"burden": 0.1}, "assay": {"burden": 0.5}}
    model = prognosa.train(read(frame, {"assay": genes(frame.index, 3)}, options=burdens))
    patients = read(with_cell(frame[:2], "weight", 132))
    assert [caution[:16] for caution in prognosa.advise(model, patients)["cautions"]] == [
        "weight is beyond",
        "",
    ]
    prognosa.explain(model, patients).report(tmp_path / "why", patients=["S0N0000"])
    assert "weight is beyond" in (tmp_path / "why/patients/S0N0000.html").read_text()
    assert "weight is beyond" in (tmp_path / "why/cautions.csv").read_text()


def test_one_tumour_in_centimetres_gets_a_caution_although_training_had_one_as_small():
    model = prognosa.train(read(with_cell(clinic(), "size_mm", 1)))
    assert "size_mm is far below" in model.predict(read(with_cell(new(1), "size_mm", 2.2))).cautions[0]


def test_a_patient_with_hardly_any_of_a_table_gets_a_caution(model):
    batch = new(2).astype(object)
    batch.iloc[0, 1:] = None
    assert model.predict(read(batch)).cautions.tolist() == [
        "clinical: over three quarters of the values are blank.",
        "",
    ]


@pytest.mark.parametrize("slip", [999, 1957])
def test_a_reports_tables_read_slips_as_blank_too(slip):
    cells = find_column(read(with_cell(clinic(), "age", slip)), "age").cells
    assert np.isnan(cells).tolist() == [True] + [False] * 299


def test_a_dash_for_negative_reads_alike_alone_and_beside_positives(model):
    frame = new(2).assign(er_status=["Negative", "Positive"])
    typed = model.predict(frame.replace({"Negative": "-"}))
    np.testing.assert_allclose(typed.risk, model.predict(frame).risk, rtol=1e-6)


def test_yes_is_a_code_only_where_it_can_mean_one_and_a_count_is_none():
    frame = clinic().assign(m_stage=np.resize(["M0", "M1"], 300), n_stage=np.resize(["N0", "N1", "N2"], 300))
    frame["months"] /= np.where(frame["m_stage"] == "M1", 3, 1)
    model, patient = prognosa.train(read(frame)), new(1).assign(m_stage="M1", n_stage="N1")
    assert model.predict(patient.assign(m_stage="yes")).risk == pytest.approx(model.predict(patient).risk)
    for text in ("yes", "11/20"):
        assert "n_stage" in model.predict(patient.assign(n_stage=text)).cautions[0]


def test_genes_filled_with_zeros_are_read_as_the_blanks_that_they_were():
    frame, kinds = clinic(), {"kinds": {"genes": "expression"}}
    model = prognosa.train(read(frame, {"genes": genes(frame.index, centre=8)}, **kinds))
    gappy = genes((patients := new(5)).index, seed=1, centre=8)
    gappy.iloc[:, :50] = np.nan
    blank, zeros = (
        model.predict(read(patients, {"genes": each}, **kinds)) for each in (gappy, gappy.fillna(0))
    )
    np.testing.assert_allclose(zeros.risk, blank.risk, rtol=1e-6)
    assert "zeros are read as blank" in zeros.cautions[0]
