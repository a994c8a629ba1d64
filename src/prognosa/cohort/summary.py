"""What `check` says about a cohort that was read without problems."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from prognosa.cohort.cohort import Cohort
from prognosa.cohort.kinds import kind_of
from prognosa.cohort.modality import Modality
from prognosa.cohort.prose import is_prose
from prognosa.support.errors import listing
from prognosa.support.notes import worded
from prognosa.support.wording import counted

FEW_EVENTS = 30
PATTERNS_SHOWN = 8


def outcome_lines(cohort: Cohort) -> list[str]:
    if (outcome := cohort.outcome) is None:
        return []
    known = outcome.take(outcome.known)
    events = int(known.event.sum())
    endpoint, ended = cohort.endpoint, int(known.ended.sum())
    kind = ", disease-specific" if endpoint.disease_specific else ""
    competing = "" if known.other_death is None else f"{counted(ended - events, 'competing event')}, "
    lines = [
        f"Outcome ({endpoint.label}{kind}): {counted(events, 'event')}, "
        f"{competing}{len(known) - ended:,} censored"
    ]
    if len(known) < len(cohort):
        lines[0] += f", {len(cohort) - len(known):,} without an outcome"
    if known.entry is not None and (late := known.entry[known.entry > 0]).size:
        lines.append(
            f"  {counted(len(late), 'patient')} entered late, at a median of {np.median(late):.1f} months"
        )
    if strata := known.by_stratum():
        sizes = (f"{name or 'blank'} ({len(rows):,})" for name, rows in strata.items())
        lines.append(f"  Strata: {listing(sizes)}")
    if len(known):
        low, median, high = np.quantile(known.months, (0, 0.5, 1))
        lines.append(
            f"  Time to event or censoring: median {median:.1f} months, from {low:.1f} to {high:.1f}"
        )
    if zeros := int((known.months == 0).sum()):
        lines.append(f"  {counted(zeros, 'patient')} with a time of 0, kept")
    if not events:
        lines.append("  With no events, no model can be trained on this outcome. Check event_value.")
    elif events < FEW_EVENTS:
        lines.append("  With so few events, expect wide intervals.")
    return lines


def _column_notes(modality: Modality) -> list[str]:
    table = modality.table
    if len(table) < 2 or kind_of(modality.kind).entry == "text":
        return []
    varies = np.fmax.reduce(table.numbers, axis=0) > np.fmin.reduce(table.numbers, axis=0)
    distinct = {name: len(set(cells) - {None}) for name, cells in table.text.items()}
    flat = [name for name, flag in zip(table.number_columns, varies, strict=True) if not flag]
    flat += [name for name, count in distinct.items() if count < 2]
    free = [name for name, count in distinct.items() if count > max(20, len(table) / 2)]
    notes = [
        f"{modality.name}: blank or the same for everyone, so of no use in training: {listing(flat)}."
    ] * bool(flat)
    prose = any(is_prose(table.text[name]) for name in free)
    return notes + [
        f"{modality.name}: mostly different for each patient, so of little use: {listing(free)}."
        + ' Reports need a modality of their own, with kind = "text".' * prose
    ] * bool(free)


def describe(cohort: Cohort, more_notes: Iterable[str] = ()) -> str:
    """Patients, events, follow-up, modalities and their overlap, and what was left out."""
    lines = [f"{cohort.name}: {counted(len(cohort), 'patient')}" + " (simulated)" * cohort.simulated, ""]
    lines += outcome_lines(cohort)
    for number, other in enumerate(cohort.secondary_outcomes, 1):
        events, known = int(other.event.sum()), int(other.known.sum())
        lines.append(
            f"Secondary outcome {number}: {counted(events, 'event')}, {known - events:,} censored"
            + f", {len(cohort) - known:,} without it" * (known < len(cohort))
        )
    for name, comparator in cohort.comparators.items():
        lines.append(f"Comparator {name}: {counted(int(comparator.known.sum()), 'patient')}")
    if cohort.label is not None:
        classes = Counter(cohort.label[cohort.labelled]).most_common()
        lines.append(f"Label: {listing((f'{name} {count:,}' for name, count in classes), most=12)}")
    if cohort.outcome is None and cohort.label is None:
        lines.append("No outcome or label: these patients can be predicted, but not trained on.")
    width = max(map(len, cohort.modalities), default=0)
    lines += ["", "Modalities"]
    for name, modality in cohort.modalities.items():
        contents = kind_of(modality.kind).describe(modality)
        burden = "" if modality.burden is None else f"; burden {modality.burden:.2g}"
        after = f"; requires {', '.join(modality.requires)}" if modality.requires else ""
        lines.append(f"  {name:<{width}}  {len(modality.rows):>6,} patients  {contents}{burden}{after}")
    names = np.array(list(cohort.modalities))
    patterns, counts = np.unique(
        np.column_stack([cohort.has(name) for name in names]), axis=0, return_counts=True
    )
    if len(patterns) > 1:
        lines += ["", "Overlap"]
        order = np.argsort(-counts, kind="stable")
        for pattern, count in zip(patterns[order][:PATTERNS_SHOWN], counts[order], strict=False):
            held = "every modality" if pattern.all() else " + ".join(names[pattern]) or "no modality"
            lines.append(f"  {count:>6,}  {held}")
        if rest := counts[order][PATTERNS_SHOWN:].sum():
            lines.append(f"  {rest:>6,}  other combinations")
    notes = [
        *cohort.notes,
        *more_notes,
        *(note for modality in cohort.modalities.values() for note in _column_notes(modality)),
    ]
    if notes:
        lines += ["", "Notes", *(f"  {worded(note, 'terminal')}" for note in notes)]
    return "\n".join(lines)
