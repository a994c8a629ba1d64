from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prognosa import InputError, simulate
from prognosa.cohort.simulation import draw_outcome
from prognosa.evaluation.bootstrap import interval, resample_counts, resampled_concordance, resampled_mean
from prognosa.evaluation.folds import make_folds
from prognosa.survival.concordance import concordance
from prognosa.survival.outcome import Outcome

COHORT = simulate(120, pathways=3).cohort
IDS = COHORT.ids


def folds_from(tmp_path, text, **keys):
    (tmp_path / "folds.csv").write_text(text)
    return make_folds(COHORT, tmp_path / "folds.csv", **keys)


@given(st.integers(2, 12), st.integers(1, 3), st.integers(0, 99), st.sampled_from([None, "site"]))
def test_each_repeat_tests_every_patient_once_and_never_trains_on_them(count, repeats, seed, group_by):
    folds = make_folds(COHORT, count, repeats, seed, group_by)
    for repeat in range(1, repeats + 1):
        assert sorted(np.concatenate([fold.test for fold in folds if fold.repeat == repeat])) == list(
            range(120)
        )
    for fold in folds:
        assert len(fold.test) and sorted([*fold.train, *fold.test]) == list(range(120))


def test_events_and_classes_are_spread_evenly():
    folds = make_folds(COHORT, 5)
    assert np.ptp([COHORT.outcome.event[fold.test].sum() for fold in folds]) <= 1
    assert np.ptp([(COHORT.label[fold.test] == "squamous").sum() for fold in folds]) <= 2


def test_repeats_and_seeds_split_anew_and_a_seed_repeats():
    first, again, other = (make_folds(COHORT, 5, 2, seed) for seed in (1, 1, 2))
    assert first[0].test.tolist() == again[0].test.tolist()
    assert other[0].test.tolist() != first[0].test.tolist() != first[5].test.tolist()


def test_a_site_is_never_on_both_sides():
    site = COHORT.annotations["site"]
    for fold in make_folds(COHORT, "Site", repeats=2):
        assert set(site[fold.train]).isdisjoint(site[fold.test])


def test_patients_with_a_blank_outcome_are_in_no_fold():
    months = np.where(np.arange(120) < 7, np.nan, COHORT.outcome.months)
    cohort = replace(COHORT, outcome=Outcome(months, COHORT.outcome.event), label=None)
    assert min(min(*fold.train, *fold.test) for fold in make_folds(cohort)) == 7


def test_listed_patients_are_tested_and_the_others_always_train(tmp_path):
    rows = "".join(f"{IDS[at].lower()};{at % 2}.0\n" for at in range(20))
    folds = folds_from(tmp_path, f"Patient ID;Fold\n{rows}nobody;1\n")
    assert [(fold.name, fold.test.tolist()) for fold in folds] == [(k, list(range(k, 20, 2))) for k in (0, 1)]
    assert all(len(fold.train) == 110 for fold in folds)
    assert "nobody" in folds.notes[0]


def test_a_fold_of_one_patient_is_pointed_out(tmp_path):
    folds = folds_from(tmp_path, f"patient_id,fold\n{IDS[0]},1\n{IDS[1]},1E+00\n{IDS[2]},l\n")
    assert [len(fold.test) for fold in folds] == [2, 1]
    assert "one patient in fold l" in folds.notes[0]


def test_only_folds_that_train_each_other_widen_intervals(tmp_path):
    assert make_folds(COHORT).widening == pytest.approx(2**0.5)
    assert folds_from(tmp_path, f"patient_id,fold\n{IDS[0]},test\n{IDS[1]},test\n").widening == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"patient_id,fold\n{IDS[0]},1\n{IDS[1]},\n", rf"line 3 \(patient {IDS[1]}\), fold is blank"),
        (f"patient_id,fold\n{IDS[0]},1\n{IDS[0]},2\n", "line 3.* is in fold 2, and earlier in fold 1"),
        ("patient_id,fold\nA,1\nB,2\n", "Use the same identifiers"),
        (f"patient_id,split\n{IDS[0]},1\n", "fold"),
        ("patient_id,fold\n" + "".join(f"{name},1\n" for name in IDS), "nobody is left to train on"),
        ("patient_id,fold\n" + "".join(f"{name},{name}\n" for name in IDS), "one patient a fold"),
    ],
)
def test_a_bad_folds_file_is_refused_with_the_fix(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        folds_from(tmp_path, text)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"folds": 1}, "give 2 to 60"),
        ({"folds": "120"}, "give 2 to 60"),
        ({"folds": 2.5}, "whole number"),
        ({"folds": "absent.csv"}, "not a number, a file, or a column"),
        ({"group_by": "sight"}, 'Did you mean "site"'),
        ({"repeats": 0}, "from 1 to 100"),
    ],
)
def test_a_bad_choice_of_folds_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        make_folds(COHORT, **keys)


def test_the_interval_of_a_mean_matches_normal_theory():
    values = np.random.default_rng(0).standard_normal(400)
    found = interval(resampled_mean(np.append(values, np.nan), resample_counts(401)))
    assert found.value == pytest.approx(values.mean(), abs=1e-12)
    assert found.high - found.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


def test_intervals_for_concordance_cover_the_truth():
    rng = np.random.default_rng(0)
    everyone = rng.standard_normal(50_000)
    truth = concordance(draw_outcome(everyone, rng), everyone)
    counts, covered = resample_counts(150, resamples=300), 0
    for risk in everyone[: 150 * 200].reshape(200, 150):
        folds = [(patients, risk[patients]) for patients in np.arange(150).reshape(3, 50)]
        found = interval(resampled_concordance(draw_outcome(risk, rng), folds, counts))
        covered += found.low <= truth <= found.high
    assert 0.9 <= covered / 200 <= 0.99


def test_repeating_the_same_folds_does_not_narrow_the_interval():
    folds = [(fold.test, np.sin(fold.test)) for fold in make_folds(COHORT)]
    once, thrice = (
        resampled_concordance(COHORT.outcome, folds * times, resample_counts(120)) for times in (1, 3)
    )
    assert once == pytest.approx(thrice, nan_ok=True)


@pytest.mark.parametrize("names", [("Train", "test"), ("training", "validation"), (-1, 0)])
def test_patients_marked_for_training_are_never_tested(tmp_path, names):
    rows = "".join(f"{patient},{names[at >= 80]}\n" for at, patient in enumerate(IDS))
    (fold,) = folds_from(tmp_path, f"patient_id,fold\n{rows}")
    assert fold.train.tolist() == list(range(80)) and fold.test.tolist() == list(range(80, 120))
