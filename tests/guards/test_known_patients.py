"""Patients whom a model, or a search for its settings, has already seen."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import prognosa
from prognosa import InputError
from prognosa.cli.options import gather_settings
from prognosa.evaluation.tuned import SearchRecord
from prognosa.models.fingerprint import CohortFingerprint
from tests.guards.clinic import clinic, read


def mixed(known, strangers):
    frame = pd.concat([clinic()[:known], clinic(strangers, 1)])
    return frame.set_axis(pd.Index([f"X{row}" for row in range(len(frame))], name="patient_id"))


def test_15_known_patients_in_100_are_noticed_in_95_percent_of_draws_and_strangers_never():
    everyone, random, noticed, mistaken = read(clinic(2000)), np.random.default_rng(0), [], []
    for _ in range(60):
        order = random.permutation(2000)
        fingerprint = CohortFingerprint.of(everyone.take(order[:500]))
        some = everyone.take(order[485:585])
        noticed.append(fingerprint.share_known(replace(some, ids=some.ids + "-01")) > 0)
        mistaken.append(fingerprint.share_known(everyone.take(order[500:])) > 0)
    assert np.mean(noticed) >= 0.95
    assert not any(mistaken)


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f,
        lambda f: f.assign(months=f["months"] + 14 * (1 - f["died"])),
        lambda f: f.assign(months=f["months"].round(1), sex=f["sex"].str[0].str.upper()),
    ],
    ids=["renamed", "followed for longer", "typed again"],
)
def test_known_patients_are_refused_by_update_and_as_a_prior_and_void_a_validation(model, change):
    cohort = read(change(mixed(60, 90)))
    assert model.share_seen(cohort) == pytest.approx(0.4, abs=0.12)
    with pytest.raises(InputError, match="already learned"):
        prognosa.update(model, cohort)
    with pytest.raises(InputError, match="already learned"):
        prognosa.train(cohort, priors=[model])
    assert prognosa.validate(model, cohort).verdict.startswith("This is no validation")


def test_one_person_is_never_confirmed_and_strangers_match_too(model):
    known, strangers = read(clinic()), read(clinic(3000, 1))
    assert not any(model.share_seen(known.take([row])) for row in range(20))
    assert 0.02 < 1 - model.summary.lineage[0].fingerprint.strangers(strangers).mean() < 0.08
    alone = strangers.take([0])
    assert prognosa.update(model, alone).share_seen(alone) == 0


@pytest.mark.parametrize("format_1", [False, True])
def test_hospitals_that_number_alike_and_stop_at_five_years_are_strangers(format_1):
    def hospital(seed):
        frame = clinic(1000, seed).set_axis(pd.RangeIndex(1, 1001, name="patient_id"))
        frame["died"] *= frame["months"] < 15
        return read(frame.assign(months=frame["months"].where(frame["died"] == 1, 60)))

    fingerprint = CohortFingerprint.of(hospital(0))
    fingerprint = replace(fingerprint, records=()) if format_1 else fingerprint
    assert fingerprint.share_known(hospital(1)) == 0
    assert fingerprint.share_known(hospital(0).take(np.arange(600))) > 0.8


@pytest.mark.parametrize("renamed", [False, True])
def test_only_patients_who_did_not_choose_the_settings_are_scored(tmp_path, renamed):
    frame, file = clinic(), tmp_path / "settings.toml"
    file.write_text(f"scale = 0.2\n{SearchRecord.of(read(frame), np.arange(225)).line()}\n")
    frame.index += "-01" * renamed
    result = prognosa.evaluate(read(frame), settings=gather_settings(file, None), folds=3)
    scored = set(result.predictions["patient_id"])
    assert scored <= set(frame.index[225:])
    assert len(scored) >= (68 if renamed else 75)
    assert "chose the settings" in result.metrics["cautions"][0]
    others = prognosa.evaluate(read(clinic(90, 1)), settings=gather_settings(file, None), folds=2)
    assert len(others.predictions) == 90


def test_in_a_coarse_table_known_patients_are_told_from_strangers_with_the_same_numbers():
    def hospital(seed):
        frame = clinic(1000, seed).set_axis(pd.RangeIndex(1, 1001, name="patient_id"))
        frame["died"] *= frame["months"] < 15
        return read(
            frame.assign(months=frame["months"].where(frame["died"] == 1, 60))[
                ["age", "sex", "months", "died"]
            ]
        )

    known, strangers = hospital(0), hospital(1)
    fingerprint, some = CohortFingerprint.of(known), known.take(np.arange(100, 130))
    assert fingerprint.share_known(replace(some, ids=some.ids + "-01")) > 0.9
    assert fingerprint.share_known(strangers) == 0


def test_the_patients_behind_a_prior_are_known_too(model, tmp_path):
    prognosa.train(read(clinic(200, 1)), priors=[model]).save(tmp_path)
    borrower = prognosa.load(tmp_path)
    assert "no validation" in prognosa.validate(borrower, read(clinic())).verdict
    with pytest.raises(InputError, match="already learned"):
        prognosa.update(borrower, read(clinic()))
    assert not borrower.share_seen(read(clinic(200, 2)))
