"""Outcomes, and features that give them away."""

import numpy as np
import pandas as pd
import pytest

from prognosa import Cohort


def test_the_event_value_must_be_stated(study):
    study.keys["outcome"]["event_value"] = None
    assert "[outcome] needs event_value" in study.refusal()


@pytest.mark.parametrize(
    ("event", "censored", "declared"),
    [(0, 1, "0"), (2, 1, "2"), ("Dead ", "alive", '"DEAD"'), (True, False, "1"), (1.0, 0.0, '"1"')],
)
def test_any_coding_gives_the_same_events(study, event, censored, declared):
    expected = study.outcomes["died"].astype(bool).tolist()
    study.outcomes["died"] = [event if died else censored for died in expected]
    study.keys["outcome"]["event_value"] = declared
    assert study.read().outcome.event.tolist() == expected


def test_an_undeclared_code_is_refused_until_it_is_declared(study):
    study.outcomes["died"] = study.outcomes["died"].map({1: "Dead", 0: "Alive"})
    study.set("outcomes", 3, "died", "Lost")
    study.keys["outcome"]["event_value"] = '"Dead"'
    assert "line 5 (patient 004), died" in study.refusal()
    study.keys["outcome"]["censored_value"] = '"Alive"'
    assert 'line 5 (patient 004), died: "Lost" is not declared' in study.refusal()
    study.keys["outcome"]["censored_value"] = '["Alive", "Lost"]'
    outcome = study.read().outcome
    assert outcome.known[3]
    assert not outcome.event[3]


def test_an_event_value_that_never_occurs_is_refused(study):
    study.keys["outcome"]["event_value"] = '"Dead"'
    assert "event_value is Dead, and the column also holds" in study.refusal()


def test_zero_time_is_kept_and_a_blank_outcome_is_named_and_never_filled_in(study):
    study.set("outcomes", 0, "time", 0)
    study.set("outcomes", 1, "time", "[Not Available]")
    study.set("outcomes", 2, "died", None)
    cohort = study.read()
    np.testing.assert_array_equal(cohort.outcome.months[:3], [0, np.nan, np.nan])
    assert "2 patients with a blank time or event, left out of training: 002 (line 3), 003" in cohort.notes[0]


@pytest.mark.parametrize(("unit", "time"), [("days", 730.5), ("years", 2), ("months", 24)])
def test_every_unit_becomes_months(study, unit, time):
    study.set("outcomes", 0, "time", time)
    study.outcomes.loc[1:, "time"] = 1
    study.keys["outcome"]["unit"] = f'"{unit}"'
    assert study.read().outcome.months[0] == pytest.approx(24)


def test_days_declared_as_months_are_refused(study):
    study.outcomes["time"] *= 30.4
    assert "longer than a life" in study.refusal()
    study.outcomes = study.outcomes.rename(columns={"time": "os_days"})
    study.keys["outcome"]["time"] = '"os_days"'
    assert 'named for days, but unit is "months"' in study.refusal()


def test_other_deaths_compete(study):
    study.outcomes["died"], study.outcomes["any"] = [1, 0, 0, 0] * 10, [1, 1, 0, 0] * 10
    assert not study.read().endpoint.disease_specific
    study.keys["outcome"]["any_death"] = '"any"'
    cohort = study.read()
    assert cohort.endpoint.disease_specific
    assert cohort.outcome.other_death.tolist() == [False, True, False, False] * 10


def use_dates(study, write, step=17):
    start = pd.Timestamp("2019-01-02") + pd.to_timedelta(np.arange(40) * step, "D")
    study.outcomes["diagnosed"] = [write(day) for day in start]
    study.outcomes["last_seen"] = [write(day) for day in start + pd.Timedelta(days=365)]
    study.keys["outcome"] |= {"time": None, "unit": None, "start": '"diagnosed"', "end": '"last_seen"'}


@pytest.mark.parametrize(
    "layout", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%Y/%m/%d 00:00", ""]
)
def test_follow_up_from_two_dates(study, layout):
    use_dates(study, lambda day: day.strftime(layout) or (day - pd.Timestamp("1899-12-30")).days)
    np.testing.assert_allclose(study.read().outcome.months, 365 / 30.4375)


def test_day_against_month_is_never_guessed(study):
    use_dates(study, lambda day: day.strftime("%d/%m/%Y"), step=0)
    study.outcomes["last_seen"] = "02/03/2019"
    assert "in 02/01/2019 either the day or the month could come first" in study.refusal()
    for order, days in (("day-first", 59), ("month-first", 2)):
        study.keys["outcome"]["date_order"] = f'"{order}"'
        assert study.read().outcome.months[0] == pytest.approx(days / 30.4375)


def test_the_first_end_date_that_is_filled_in_counts_and_bad_dates_are_named(study):
    use_dates(study, lambda day: day.strftime("%Y-%m-%d"))
    study.outcomes["death"] = ["2019-01-12"] + [None] * 39
    study.keys["outcome"]["end"] = '["death", "last_seen"]'
    np.testing.assert_allclose(study.read().outcome.months[:2] * 30.4375, [10, 365])
    study.outcomes.loc[1:2, "last_seen"] = ["2019-02-30", "2001-01-01"]
    assert '(patient 002), last_seen: "2019-02-30" is not a date' in study.refusal()
    assert "(patient 003): follow-up is negative" in study.refusal()


LEAKS = {
    "copy": lambda o: o["time"],
    "days": lambda o: (o["time"] * 30.4).round(),
    "whole years": lambda o: (o["time"] / 12).round(),
    "log": lambda o: np.log1p(o["time"]),
    "reversed": lambda o: 200 - o["time"],
    "only the dead": lambda o: o["time"].where(o["died"] == 1),
    "event": lambda o: 2 - o["died"],
    "words": lambda o: o["died"].map({0: "fine", 1: "gone"}),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_feature_that_copies_the_outcome_is_refused_unless_excluded_or_allowed(study, leak):
    study.clinical["score"] = LEAKS[leak](study.outcomes)
    assert "clinical.csv: the column score is a copy" in study.refusal()
    study.keys["clinical"]["allow"] = '["score"]'
    assert "score" in study.read().modalities["clinical"].table.columns
    study.keys["clinical"] |= {"allow": None, "exclude": '["score"]'}
    assert "score" not in study.read().modalities["clinical"].table.columns


def test_a_leak_among_genes_and_another_endpoint_are_refused(study):
    study.expression["G7"] = study.outcomes["time"] / 12
    study.clinical["PFS months"] = study.clinical["tumour_size"]
    assert "the column G7 is a copy" in study.refusal()
    assert "the column PFS months is named as an outcome" in study.refusal()


def test_a_feature_that_copies_the_label_is_refused(study):
    study.outcomes["subtype"] = ["x", "y", "z", "x"] * 10
    study.keys["label"] = {"file": '"outcomes.csv"', "column": '"subtype"'}
    assert study.read().label[:3].tolist() == ["x", "y", "z"]
    study.clinical = study.clinical.assign(code=[3, 1, 2, 3] * 10, words=study.outcomes["subtype"] + "!")
    assert study.refusal().count("is a copy or a recoding of the label") == 2


def test_dates_are_not_features(study):
    study.clinical["last_visit"] = pd.date_range("2020-01-01", periods=40).astype(str)
    cohort = study.read()
    assert "last_visit" not in cohort.modalities["clinical"].table.columns
    assert "left out last_visit" in cohort.notes[0]


@pytest.mark.parametrize("patients", [6, 12, 25, 200])
def test_chance_and_strong_predictors_are_not_taken_for_leaks(patients):
    random = np.random.default_rng(patients)
    risk = random.normal(size=patients)
    index = pd.RangeIndex(patients, name="patient_id")
    time = random.exponential(np.exp(-2 * risk)).clip(max=1000)
    outcome = pd.DataFrame({"t": time, "e": np.arange(patients) % 2}, index)
    noise = np.column_stack(
        [risk, random.lognormal(size=(patients, 2000)), random.integers(0, 2, (patients, 200))]
    )
    frame = pd.DataFrame(noise, index).add_prefix("x")
    cohort = Cohort.from_frames({"m": frame}, outcome, time="t", unit="months", event="e", event_value=1)
    assert len(cohort.modalities["m"].table.columns) == 2201


@pytest.mark.parametrize(("zeros_written", "blank"), [(0, None), (3, None), (0, "NA")])
def test_a_status_filled_in_only_for_events_never_drops_the_survivors(study, zeros_written, blank):
    died = study.outcomes["died"] == 1
    study.outcomes["died"] = (
        study.outcomes["died"].astype(object).where(died | ((~died).cumsum() <= zeros_written), blank)
    )
    assert f"died is blank for {(~died).sum() - zeros_written} patients" in study.refusal()
    study.keys["outcome"]["censored_value"] = '["", 0]'
    outcome = study.read().outcome
    assert outcome.known.all()
    assert outcome.event.tolist() == died.tolist()


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [("alive", 1, 0), ("Is alive?", "Yes", "No"), ("censored", "y", "n"), ("disease_free", 1, 0)],
)
def test_yes_in_a_column_named_for_no_event_must_be_confirmed(study, name, yes, no):
    study.outcomes[name] = study.outcomes.pop("died").map({0: yes, 1: no})
    study.keys["outcome"] |= {"event": f'"{name}"', "event_value": f'"{yes}"'}
    assert "usually means" in study.refusal()
    study.keys["outcome"]["censored_value"] = f'"{no}"'
    assert study.read().outcome.event.tolist() == (study.outcomes[name] == yes).tolist()


@pytest.mark.parametrize("name", ["non_survivor", "not_alive", "status_0alive_1event"])
def test_a_name_that_makes_1_the_event_needs_no_confirming(study, name):
    study.outcomes[name], study.keys["outcome"]["event"] = study.outcomes.pop("died"), f'"{name}"'
    assert study.read().outcome.event.sum() == study.outcomes[name].sum()


def dated(study):
    """Of each four patients: one is well, one relapses and dies, one only dies, and one only relapses."""
    start = pd.Timestamp("2015-01-01")
    days = {"relapse": [None, 100, None, 150], "death": [None, 400, 500, None], "seen": [900, 300, 450, 800]}
    dates = {name: start + pd.to_timedelta(own * 10, "D") for name, own in days.items()}
    study.outcomes = study.outcomes[["patient_id"]].assign(diagnosed=start, **dates)
    study.keys["outcome"] = {"file": '"outcomes.csv"', "start": '"diagnosed"'}
    return study.keys["outcome"]


@pytest.mark.parametrize(
    ("keys", "days", "events"),
    [
        ({"end": ["death", "seen"], "event": ["death"]}, [900, 400, 500, 800], [0, 1, 1, 0]),
        ({"event": ["death"]}, [900, 400, 500, 800], [0, 1, 1, 0]),
        (
            {"end": ["seen", "death", "relapse"], "event": ["death", "relapse"]},
            [900, 100, 500, 150],
            [0, 1, 1, 1],
        ),
        ({"event": ["relapse", "death"]}, [900, 100, 500, 150], [0, 1, 1, 1]),
        ({"event": ["relapse"], "any_death": '"death"'}, [900, 100, 500, 150], [0, 1, 0, 1]),
    ],
)
def test_a_date_that_is_filled_in_can_be_the_event(study, keys, days, events):
    dated(study).update({"end": ["relapse", "death", "seen"]} | keys)
    outcome = study.read().outcome
    assert (outcome.months[:4] * 365.25 / 12).round().tolist() == days
    assert outcome.event[:4].tolist() == events
    assert "any_death" not in keys or outcome.other_death[:4].tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("end", "event", "fix"),
    [
        (["seen", "death"], ["death"], "List death before seen"),
        (["death", "relapse", "seen"], ["relapse", "death"], "List relapse before death"),
        (["relapse", "death", "seen"], ["death"], "List death before relapse"),
    ],
)
def test_dates_in_an_order_that_would_misdate_events_are_refused(study, end, event, fix):
    dated(study).update(end=end, event='"status"', event_value=1)
    study.outcomes["status"] = 1 * study.outcomes[event].notna().any(axis=1)
    assert fix in study.refusal()


@pytest.mark.parametrize(
    ("cell", "event", "message"),
    [
        ("Unknown", "death", "happened on an unknown day"),
        ("[Not Available]", "death", "happened on an unknown day"),
        ("9999-12-31", "death", "would last 7,985 years"),
        ("2099-01-01", "death", "would last 84 years"),
        (None, "relapse", "would count death as censoring"),
    ],
)
def test_a_date_as_the_event_has_the_guards_of_a_status(study, cell, event, message):
    dated(study).update(end=["relapse", "death", "seen"], event=[event])
    study.outcomes["death"] = study.outcomes["death"].dt.strftime("%Y-%m-%d")
    study.set("outcomes", 0, "death", cell)
    assert message in study.refusal()
