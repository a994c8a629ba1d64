"""A model card: whom a model is for, what it reads, how well it did, and how to use it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from prognosa.cohort.kinds import kind_of
from prognosa.evaluation.arms import in_words
from prognosa.features.distributions import Distribution, distributions
from prognosa.models.model import Model
from prognosa.publishing.points import MOST_TABULATED, Points
from prognosa.report.score_tables import TITLES
from prognosa.report.style import printable
from prognosa.report.tables import estimate, short
from prognosa.support.version import __version__

MOST_LEVELS = 8


def _text(words: object) -> str:
    r"""A user's words stay words.

    >>> print(_text("<b>a_b|c</b>"))
    \<b\>a\_b\|c\</b\>
    """
    return re.sub(r"([\\`*_<>\[\]|#!&~$]|(?<=\w):(?=/)|(?<=www)\.)", r"\\\1", printable(str(words)))


def _table(*rows: Sequence[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


def _spread(found: Distribution) -> str:
    if not found.shares:
        low, lower, median, upper, high = map(short, found.quantiles)
        return f"median {median}, quartiles {lower} to {upper}; 98% from {low} to {high}"
    common = sorted(found.shares.items(), key=lambda level: -level[1])[:MOST_LEVELS]
    named = [f"{found.name_of(own)}: {share:.0%}" for own, share in common if share >= 0.01]
    return _text("; ".join(named + ["others"] * (len(named) < len(found.shares))))


def _purpose(model: Model) -> Iterator[str]:
    summary = model.summary
    yield "## What it is for"
    if summary.simulated:
        yield "**It was trained on simulated patients, and says nothing about any real disease.**"
    yield f"Population: {_text(summary.description) or 'not stated. Give `description` in cohort.toml'}."
    if model.scale is not None:
        yield (
            f"It forecasts the time to {_text(summary.definition.event)}, from month {model.scale.start:g} "
            f"to month {model.scale.end:g}."
        )
    if model.classes:
        yield f"It predicts a class: {_text(', '.join(model.classes))}."
    yield "## Training"
    yield _table(
        ["Cohort", "Patients", "Events"],
        *([_text(each.cohort), f"{each.patients:,}", f"{each.events:,}"] for each in summary.lineage),
    )
    settings = ", ".join(f"{key}={value}" for key, value in model.settings.items() if value is not None)
    yield (
        f"The model is {_text(model.name)}{f' ({_text(settings)})' * bool(settings)}, with seed "
        f"{summary.seed}." + f" It borrowed from {_text(in_words(summary.priors))}." * bool(summary.priors)
    )


def _inputs(model: Model) -> Iterator[str]:
    rows, first = [], model.summary.lineage[0]
    for name, own in model.preprocessors.items():
        kind, having = kind_of(own.kind), f"{first.patients_with.get(name, 0):,}"
        if kind.entry != "table" or len(own.columns) > MOST_TABULATED:
            what = f"{len(own.columns):,} {kind.noun}s" if kind.entry == "table" else own.kind
            rows.append([_text(name), what, having, ""])
            continue
        for column, found in distributions(own).items():
            about, known = own.described.get(column), first.known.get(name, {}).get(column)
            codes = [f"{code} is {meant}" for code, meant in (about.codes if about else {}).items()]
            meaning = ", ".join(filter(None, [about.label, about.unit, *codes] if about else []))
            title = _text(column + f" ({meaning})" * bool(meaning))
            rows.append([_text(name), title, having if known is None else f"{known:,}", _spread(found)])
    if rows:
        yield "## Inputs"
        yield _table(["Modality", "Input", "Patients with it", "In training"], *rows)


def _accuracy(model: Model) -> Iterator[str]:
    yield "## Accuracy"
    found: Any = model.attachments.get("accuracy")
    if not found:
        yield "**None was saved with this model.** Train it with five `folds`, or cite `prognosa evaluate`."
        return
    yield f"By {_text(found['design'])}, on {found['patients']:,} patients. {_text(found['verdict'])}"
    cells = {title: estimate(found[key]) for key, title in TITLES.items() if key in found}
    yield _table(["Score", "Estimate (95% interval)"], *([t, f"{c.text} {c.note}"] for t, c in cells.items()))
    if (own := found.get("calibration")) and own["observed"]["value"] is not None:
        yield (
            f"By month {own['month']:g}, the mean predicted risk was {own['predicted']:.1%}, and "
            f"{own['observed']['value']:.1%} was observed."
        )


def _use(model: Model, points: Points, months: Sequence[float]) -> Iterator[str]:
    yield "## Working out a forecast"
    steps = [
        "Find each column's points in `points.csv`. A category has a row for each level. For a number, go in "
        "a straight line between the two nearest rows, and beyond either end use that end's points."
    ]
    if any(len(effect.axes) > 1 for effect in points.effects):
        steps.append(
            "Rows with an `other_column` are a grid for a pair of columns. Add those points too, going in "
            "straight lines both ways."
        )
    if points.wide:
        steps.append(
            "For each row of `coefficients.csv` whose `in_points` is no, take the patient's value x and work "
            "out z = (asinh((x - `median`) / `tail_scale`) - `mean`) / `spread`, kept within plus and minus "
            "`limit`. Add z times `points_per_unit`. If `term` is bend, first replace z by "
            "2 sqrt(1 + z^2) - `centre`."
        )
    steps.append("Add everything up, and read the total in `survival.csv`, again between the nearest rows.")
    if strata := model.summary.strata:
        steps.append(
            f"Use the columns that end in the patient's {_text(strata.column)}. The others, and "
            "the nomogram, "
            "are for all strata pooled."
        )
    if len(points.scale) > 1:
        steps.append(
            "That survival ignores competing events, so one minus it overstates the risk. For the real "
            "chance of the event, also add up `competing_points`, and read both totals in `incidence.csv`."
        )
    yield "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
    total = points.typical_total[:1]
    chances = (f"{points.survival(total, month)[0]:.1%} at {month:g} months" for month in months)
    but_x = " but X" * any(points.probes.unassessed(*column) for column in points.axes)
    yield (
        f"As a check: with each number at its median and each category at its commonest level{but_x}, "
        f"the total is {total[0]:.1f} points, and survival is {in_words(chances)}. Every "
        f"{np.log(2) * points.scale[0]:.1f} points double the model's hazard ratio."
    )
    yield (
        "`coefficients.csv` has the log hazard ratio of each coded column, shrunk by the model's prior. A "
        "level is coded as 1 or 0 less its `centre`, and an ordered code also by its standardised rank."
    )
    yield (
        f"The tables are for a patient who has every column of {_text(in_words(points.probes.used))}. For a "
        "blank, Prognosa goes by the patient's other columns, which no table can. With several codes such as "
        "NX in one patient, the total is only close. For patients who lack a modality, "
        "publish again with fewer `modalities`."
    )


def model_card(model: Model, points: Points | None, months: Sequence[float], notes: Sequence[str]) -> str:
    """Markdown. `notes` say what could not be published."""
    limits = [
        *map(_text, notes),
        "It describes patients like those it was trained on. Validate it before use anywhere else.",
        "Its effects are associations, and say nothing of what a treatment would do.",
        "It is research software, not a medical device.",
    ]
    parts = [
        f"# Model card: {_text(model.summary.lineage[0].cohort)}",
        *_purpose(model),
        *_inputs(model),
        *_accuracy(model),
        *(() if points is None else _use(model, points, months)),
        "## Limits",
        "\n".join(f"- {limit}" for limit in limits),
        f"Written by Prognosa {__version__}.",
    ]
    return "\n\n".join(parts) + "\n"
