"""A study's endpoints as outcomes.csv, and the sections of cohort.toml that describe it."""

from dataclasses import dataclass

import pandas as pd

from prognosa.cohort.importing.endpoints import COMPETING, bias_in, endpoint_names, follow_up, prefix_of
from prognosa.cohort.importing.study import Download
from prognosa.cohort.spec import MONTHS_IN
from prognosa.support.toml import toml_line

FILE = "outcomes.csv"
# By prefix. The rarer ones are Xena's.
_NAMES = {
    "os": "overall survival",
    "os_dx": "overall survival",
    "dss": "disease-specific survival",
    "css": "disease-specific survival",
    "pfs": "progression-free survival",
    "pfi": "progression",
    "dfs": "disease-free survival",
    "dfi": "recurrence",
    "rfs": "recurrence-free survival",
    "efs": "event-free survival",
    "lri": "local recurrence",
    "rr": "regional recurrence",
    "dmi": "distant metastasis",
    "dri": "distant recurrence",
    "dmfs": "distant metastasis-free survival",
    "ddfs": "distant disease-free survival",
    "idfs": "invasive disease-free survival",
}
_WITHOUT_DEATH = {"pfs": "pfi", "dfs": "dfi", "rfs": "dfi", "dmfs": "dmi"}
# Another endpoint helps training only with enough events, of which enough are its own.
LEAST_EVENTS = 10


@dataclass(frozen=True)
class OutcomeTable:
    """`frame` is by patient. `lines` are for cohort.toml."""

    frame: pd.DataFrame
    lines: list[str]


def _competing(outcome: pd.DataFrame, overall: pd.DataFrame | None) -> pd.Series:
    """Whose follow-up ended in a death that is not the event. Sources write that as censoring."""
    stated = outcome["event"].eq(COMPETING)
    if overall is None:
        return stated
    died = overall["months"].where(overall["event"].eq(1)).reindex(outcome.index)
    return stated | (outcome["event"].eq(0) & (died - outcome["months"]).abs().le(2 * MONTHS_IN["days"]))


def _section(
    study: Download, endpoint: str, outcome: pd.DataFrame, overall: pd.DataFrame | None
) -> tuple[pd.DataFrame, list[str]]:
    """The event is 1 or 0, as the source has it. The status adds 2 for a competing death."""
    prefix, competing = prefix_of(study, endpoint) or endpoint, _competing(outcome, overall)
    columns = outcome.assign(event=outcome["event"].eq(1).astype(float))
    keys: dict[str, str | int] = {
        "file": FILE,
        "time": f"{endpoint}_months",
        "unit": "months",
        "event": f"{endpoint}_event",
        "event_value": 1,
    }
    if competing.any():
        # cBioPortal calls TCGA's intervals "survival", although a death without the event does not count.
        prefix = _WITHOUT_DEATH.get(prefix, prefix)
        columns["status"] = columns["event"].mask(competing, COMPETING)
        keys |= {"event": f"{endpoint}_status", "competing_value": COMPETING}
    if "entry" in outcome:
        keys["entry"] = f"{endpoint}_entry"
    keys["endpoint"] = _NAMES.get(prefix, prefix.replace("_", " ") if len(prefix) > 5 else prefix.upper())
    return columns.add_prefix(f"{endpoint}_"), [toml_line(key, value) for key, value in keys.items()]


def _adds_to(outcome: pd.DataFrame, other: pd.DataFrame) -> bool:
    events = other["months"][other["event"].eq(1)]
    shared = outcome["months"].where(outcome["event"].eq(1)).reindex(events.index)
    return bool((~(events - shared).abs().le(2 * MONTHS_IN["days"])).sum() >= LEAST_EVENTS)


def outcome_table(study: Download, endpoint: str, outcome: pd.DataFrame) -> OutcomeTable:
    """The chosen endpoint comes first. Each other one that has events of its own is a secondary outcome."""
    others = {
        name: found
        for name in endpoint_names(study)
        if name != endpoint and (found := follow_up(study, name, [])) is not None
    }
    frame, keys = _section(study, endpoint, outcome, others.get("os"))
    frames, lines = [frame], ["", "[outcome]", *keys]
    for name, other in others.items():
        if _adds_to(outcome, other) and not bias_in(study, name):
            frame, keys = _section(
                study, name, other, others.get("os", outcome if endpoint == "os" else None)
            )
            frames.append(frame)
            lines += ["", "[[secondary_outcome]]", *keys]
    return OutcomeTable(pd.concat(frames, axis=1).reindex(study.patients).round(6), lines)
