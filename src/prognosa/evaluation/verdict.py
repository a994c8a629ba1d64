"""The answer in plain words: does the added data beat the baseline, by how much, and how surely."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from prognosa.evaluation.added_value import LEVEL, AddedValue
from prognosa.evaluation.arms import BASELINE, NO_PRIOR, NULL_MODEL, in_words
from prognosa.evaluation.bootstrap import Interval
from prognosa.evaluation.held_out import HeldOut
from prognosa.evaluation.reliability import dependent_entry, predicted_risks
from prognosa.evaluation.scoring import SurvivalScorer
from prognosa.evaluation.study import Study
from prognosa.evaluation.suspects import common_cautions, too_good
from prognosa.models.forecast import UNSEEN_SHARE
from prognosa.support.notes import Note
from prognosa.support.wording import counted, stated_p

Answer = Literal["better", "unclear", "worse", "unknown"]

FEWEST_EVENTS = 10
FEW_EVENTS = 50
BARE_SHARE = 0.05
FAR_BELOW_CHANCE = 0.4
DEPENDENT_ENTRY_P = 0.01
TOLERATED_RATIO = 1.1
TASKS = {
    "harrell_c": ("the ranking of patients by risk", "Harrell's C"),
    "mean_class_auc": ("the prediction of the label", "the mean class AUC"),
}


@dataclass(frozen=True)
class Verdict:
    """`answer` is "better" if the interval of `difference` is above zero, or if it and the test agree.

    The test, whose p value is `p`, has far more power than the interval, and does not depend on the folds.
    """

    answer: Answer
    metric: str
    reference: str | None
    difference: Interval
    sentence: str
    p: float = np.nan


def verdicts(study: Study) -> list[Verdict]:
    """One for survival, then one for the label, as far as the cohort has them."""
    found = []
    if study.survival is not None:
        found.append(_judge(study, "harrell_c", int(study.survival.reference.event.sum()), "event"))
    if study.labels is not None:
        found.append(_judge(study, "mean_class_auc", int(study.labels.scored.sum()), "labelled patient"))
    return found


def _judge(study: Study, metric: str, evidence: int, unit: str) -> Verdict:
    task, measure = TASKS[metric]
    ours = study.scores[study.primary.arm.name]
    reference = next(iter(study.references), None)
    theirs = {} if reference is None else study.scores[reference]
    difference, value = study.difference(ours, theirs, metric), study.estimate(ours, metric).value
    if study.share_seen:
        sentence = f"This is no validation of {task}: the model was trained on patients that it is scored on."
        return Verdict("unknown", metric, reference, difference, sentence)
    if reference is None or evidence < FEWEST_EVENTS or not np.isfinite(difference.low):
        why = "the tested patients are too few to compare within folds"
        if evidence < FEWEST_EVENTS:
            few = f"only {counted(evidence, unit)}" if evidence else f"no {unit}"
            why = f"the tested patients include {few}"
        elif reference is None:
            why = "there is nothing to compare the model with"
        score = f" Here {measure} is {value:.3f}." if np.isfinite(value) else ""
        return Verdict("unknown", metric, reference, difference, f"No verdict on {task}: {why}.{score}")

    test = study.added_value["survival" if metric == "harrell_c" else "label"]
    informative = reference != NO_PRIOR and test.p < LEVEL and difference.value > 0
    answer: Answer = (
        "better" if informative or difference.low > 0 else "worse" if difference.high < 0 else "unclear"
    )
    change, other = _change(study, reference)
    if study.primary.arm.priors and reference != NO_PRIOR:
        change += f", with a prior from {study.primary.arm.lenders},"
    # A limit that decides the answer must not round to zero.
    decided = answer != "unclear" and not informative
    digits = 5 if decided and min(abs(difference.low), abs(difference.high)) < 5e-4 else 3
    before, by = study.estimate(theirs, metric).value, f"(difference {_signed(difference, digits)})"
    if answer == "better":
        sentence = f"{change} improved {measure} from {before:.3f} to {value:.3f} {by}."
    else:
        did = "worsened" if answer == "worse" else "did not clearly improve"
        sentence = f"{change} {did} {task}: {measure} was {value:.3f}, against {before:.3f} {other} {by}."
    sentence = _information(study, test, metric) + sentence
    if metric == "harrell_c" and NO_PRIOR in study.references[1:]:
        lent = study.difference(ours, study.scores[NO_PRIOR], metric)
        sentence += f" The prior's part was {lent.value:+z.3f} ({lent.low:+z.3f} to {lent.high:+z.3f})."
    if metric == "mean_class_auc":
        ours_right, theirs_right = (study.estimate(scores, "accuracy").value for scores in (ours, theirs))
        sentence += f" Accuracy was {ours_right:.1%}, against {theirs_right:.1%}."
    if metric == "harrell_c":
        sentence += "".join(_against(study, name) for name in study.contests)
    return Verdict(answer, metric, reference, difference, sentence, test.p)


def _signed(difference: Interval, digits: int = 3) -> str:
    value, low, high = (f"{each:+z.{digits}f}" for each in vars(difference).values())
    return f"{value}, 95% interval {low} to {high}"


def _information(study: Study, test: AddedValue, metric: str) -> str:
    if not np.isfinite(test.p):
        return ""
    what = "prognostic information" if metric == "harrell_c" else "information on the label"
    baseline = {} if study.baseline is None else study.baseline.data
    beyond = "" if study.baseline is None else f", beyond {study.baseline.inputs}"
    names = [
        f"the rest of {name}" if name in baseline else name for name in test.informative or test.modalities
    ]
    p = stated_p(test.p) + f", allowing for {len(test.modalities)} modalities" * (len(test.modalities) > 1)
    if test.informative:
        return f"There is {what} in {in_words(names)}{beyond} ({p}). "
    return f"There is no clear evidence of {what} in {in_words(names)}{beyond} ({p}). "


def _against(study: Study, name: str) -> str:
    found = study.contests[name]
    difference = study.difference(found.ours, found.theirs, "harrell_c")
    if not np.isfinite(difference.low):
        return ""
    how = (
        "better than"
        if difference.low > 0
        else "worse than"
        if difference.high < 0
        else "not clearly better than"
    )
    patients, tested = found.survival.scored.sum(), study.survival and study.survival.scored.sum()
    among = f" in the {patients:,} patients who have it" * bool(patients != tested)
    theirs = study.estimate(found.theirs, "harrell_c").value
    return f" The model's ranking is {how} {name}'s, whose C is {theirs:.3f}{among} ({_signed(difference)})."


def _site_cautions(study: Study) -> list[str]:
    found = study.sites
    if found is None or not found.telling or found.held_out or study.trained is not None:
        return []
    said = (
        f"A patient's {found.column} can be told from {in_words(found.telling)} (AUC "
        f"{max(found.auc[name] for name in found.telling):.2f}), so a gain may be the hospital's "
        "and not the tumour's."
    )
    if found.gain is not None and np.isfinite(found.gain.low):
        said += f" With each {found.column} held out of training, the gain was {_signed(found.gain)}."
    return [said]


def _comparator_cautions(study: Study) -> list[str]:
    return [
        f"Harrell's C of {name} is {own.value:.2f}, below the 0.5 of chance, so beating it means nothing. In "
        "[[comparator]], a higher risk must be worse, and survival must be the chance of no event."
        for name, found in study.contests.items()
        if (own := study.estimate(found.theirs, "harrell_c")).high < 0.5 or own.value < FAR_BELOW_CHANCE
    ]


def _change(study: Study, reference: str) -> tuple[str, str]:
    """What was done, as the subject of a sentence, and what it is set against."""
    ours, theirs = study.primary.arm, study.arms[reference].arm
    if reference == NULL_MODEL:
        return f"Using {ours.inputs}", "with no patient data"
    if reference == NO_PRIOR:
        return f"Borrowing from {ours.lenders}", "without"
    if not theirs.data.keys() <= ours.data.keys():
        return f"Using {ours.inputs} in place of {theirs.inputs}", f"with {theirs.inputs}"
    added = [
        f"the rest of {name}" if name in theirs.data else name
        for name in ours.data
        if theirs.data.get(name, ()) is not None
    ]
    return f"Adding {in_words(added)} to {theirs.inputs}", f"with {theirs.inputs} alone"


def cautions(study: Study) -> list[str]:
    """What a reader must know before quoting the verdict."""
    found = [
        *study.cautions,
        *(note for note in study.folds.notes if isinstance(note, Note) and note.caution),
    ]
    found += common_cautions(study) + _site_cautions(study) + _comparator_cautions(study)
    if share := study.share_seen:
        who = "these same patients" if share == 1 else f"about {share:.0%} of these patients"
        found.append(
            f"The model was trained on {who}, so every score here flatters it. Validate on other patients, "
            "or cross-validate with prognosa evaluate."
        )
    tested = study.folds.tested
    given = [study.cohort.has(name)[tested] for name in study.primary.arm.data]
    if given and (bare := int((~np.any(given, axis=0)).sum())) > BARE_SHARE * len(tested):
        found.append(
            f"{bare:,} of the {len(tested):,} tested patients have none of the model's data. They all get "
            "the same forecast, which pulls every score toward chance."
        )
    if study.baseline is not None and BASELINE not in study.arms:
        found.append(
            f"The baseline ({study.baseline.inputs}) could not be fitted, so it has not been beaten."
        )
    survival = study.survival
    if survival is None or (events := int(survival.reference.event.sum())) < FEWEST_EVENTS:
        return found
    if events < FEW_EVENTS:
        found.append(f"The tested patients have only {events} events, so every figure here is uncertain.")
    found += [
        f"Follow-up supports none of the months asked for, so month {month:g} is scored."
        for month in survival.horizons.months
        if month not in study.months
    ]
    found += too_good(study, study.estimate(study.scores[study.primary.arm.name], "harrell_c").value)
    for held_out in study.asked:
        name = held_out.arm.name
        concordance, skill = (study.estimate(study.scores[name], key) for key in ("harrell_c", "brier_skill"))
        if concordance.value < FAR_BELOW_CHANCE:
            found.append(
                f"Harrell's C of {name} is {concordance.value:.2f}, far below the 0.5 of chance. Higher risk "
                "means an earlier event, and nothing was flipped: check that event_value marks the event, "
                "and that columns are coded as in training."
            )
        elif skill.high < 0:
            found.append(
                f"The survival probabilities of {name} are less accurate than one Kaplan-Meier curve for "
                f"everyone (Brier skill {skill.value:.3f}). See its calibration before using them."
            )
    return found + _miscalibration(survival, study.primary) + _entry_cautions(survival, study.primary)


def _entry_cautions(survival: SurvivalScorer, held_out: HeldOut) -> list[str]:
    found, horizons = [], survival.horizons
    if horizons.start > UNSEEN_SHARE * horizons.limit:
        found.append(
            f"Hardly any patient had entered before month {horizons.start:.1f}, so every curve and risk here "
            "is for patients who were event-free then."
        )
    if (effect := dependent_entry(survival, held_out)) is not None and effect.p < DEPENDENT_ENTRY_P:
        found.append(
            f"Entry looks dependent on outcome: patients who entered after month {effect.month:.1f} had "
            f"{effect.hazard_ratio:.2f} times the hazard of others of the same predicted risk, at the same "
            "time from the start. Curves from the start are then too "
            f"{'pessimistic' if effect.hazard_ratio > 1 else 'optimistic'} for patients who enter early. "
            "Add what prompts entry as a feature, or count follow-up from entry."
        )
    return found


def _miscalibration(survival: SurvivalScorer, held_out: HeldOut) -> list[str]:
    """The earliest horizon, if any, at which the average risk is both far and surely from the observed."""
    for month in survival.horizons.months:
        risks = predicted_risks(survival, held_out, month)
        found = risks.observed_over_expected
        if found.low > TOLERATED_RATIO or found.high < 1 / TOLERATED_RATIO:
            leaning, expected = "optimistic" if found.value > 1 else "pessimistic", risks.expected
            return [
                f"{held_out.arm.name} is too {leaning} for these patients: it puts the risk of the event by "
                f"month {month:g} at {expected:.0%}, and {found.value * expected:.0%} was observed. "
                "See its calibration before using its probabilities."
            ]
    return []
