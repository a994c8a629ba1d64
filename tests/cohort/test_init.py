"""Drafting a cohort.toml."""

import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest

from prognosa import read_cohort
from prognosa.cohort.drafting import draft_cohort


def without_settings(study):
    (study.write() / "cohort.toml").unlink()
    return study.folder


def test_a_numeric_event_and_an_unnamed_unit_are_left_to_be_filled_in(study, cli):
    folder = without_settings(study)
    run = cli("init", folder)
    assert run.status == 0
    assert "event_value: Which value of died means" in run.out
    assert not {"event_value", "unit"} & set(tomllib.loads((folder / "cohort.toml").read_text())["outcome"])
    assert "needs event_value" in cli("check", folder).err
    text = (folder / "cohort.toml").read_text()
    (folder / "cohort.toml").write_text(
        text.replace("# event_value =", "event_value = 1").replace("# unit =", 'unit = "days"')
    )
    assert [(m.name, m.kind) for m in read_cohort(folder).modalities.values()] == [
        ("clinical", "table"),
        ("expression", "expression"),
    ]


def test_answers_are_written(study):
    folder = without_settings(study)
    draft = draft_cohort(folder, lambda question, choices: "months" if "unit" in question else "0")
    assert not draft.blanks
    assert read_cohort(folder).outcome.event.tolist() == (study.outcomes["died"] == 0).tolist()


def test_a_colleagues_workbook_needs_no_editing(study, tmp_path):
    table = study.clinical.rename(columns={"patient_id": "Subject ID"}).assign(
        **{
            "Date of diagnosis": pd.Timestamp("2015-03-01"),
            "Last contact": pd.Timestamp("2015-03-01") + pd.to_timedelta(range(100, 140), "D"),
            "Vital status": ["Dead", "Alive", "Lost", "Alive"] * 10,
            "Recurrence": ["yes", "no"] * 20,
        }
    )
    with pd.ExcelWriter(tmp_path / "study.xlsx") as book:
        table.to_excel(book, sheet_name="Patients", index=False, startrow=1)
        study.expression.set_index("patient_id").T.rename_axis("Gene").to_excel(book, sheet_name="RNA")
    assert not draft_cohort(tmp_path).blanks
    cohort = read_cohort(tmp_path)
    assert cohort.outcome.event.sum() == 10
    assert cohort.modalities["patients"].table.columns == ("age", "tumour_size", "platelets", "sex", "stage")
    assert cohort.modalities["rna"].table.numbers.shape == (40, 30)


def test_an_existing_cohort_toml_is_kept(study, cli):
    before = (study.write() / "cohort.toml").read_text()
    assert cli("init", study.folder).status == 2
    assert (study.folder / "cohort.toml").read_text() == before


def test_a_real_folder_gets_the_modalities_that_its_authors_listed(data, tmp_path):
    for name in ("tcga/ucec", "gse50081"):
        folder = shutil.copytree(data / name, tmp_path / name, ignore=shutil.ignore_patterns("*.toml"))
        folder.chmod(0o755)
        draft_cohort(folder)
        drafted, listed = (
            {(entry["file"], entry.get("kind"), *entry.get("exclude", ())) for entry in settings["modality"]}
            for settings in (
                tomllib.loads((path / "cohort.toml").read_text()) for path in (folder, data / name)
            )
        )
        assert drafted == listed


def drafted(folder, columns, answers=()):
    """The settings for one table of 60 patients. Each answer is given to the question that offers it."""
    rng = np.random.default_rng(0)
    values = {
        "id": rng.permutation(60) + 100,
        "time": rng.integers(400, 3000, 60),
        "entry": rng.integers(0, 400, 60),
        "flag": rng.integers(0, 2, 60),
        "count": np.arange(1, 61),
        "age": rng.integers(40, 80, 60),
    }
    frame = pd.DataFrame(
        {name: values[kind] if isinstance(kind, str) else kind for name, kind in columns.items()}
    )
    frame.assign(age=values["age"]).to_csv(folder / "data.csv", index=False)
    draft_cohort(folder, lambda question, choices: next((a for a in answers if a in choices), None))
    return tomllib.loads((folder / "cohort.toml").read_text())


@pytest.mark.parametrize(
    ("time", "event"),
    [
        ("rfstime", "status"),
        ("rtime", "recur"),
        ("edrel", "rel"),
        ("rfs_years", "rfs"),
        ("stop", "dead"),
        ("Survival months", "Vital status recode (study cutoff used)"),
    ],
)
def test_follow_up_is_recognised_under_its_usual_names(tmp_path, time, event):
    settings = drafted(tmp_path, {"id": "id", time: "time", event: "flag", "protime": "entry"})
    assert (settings["outcome"]["time"], settings["outcome"]["event"]) == (time, event)
    assert settings["modality"][0]["exclude"] == [time, event]


@pytest.mark.parametrize(("entry", "counter"), [("entry", "rownames"), ("days_to_sequencing", "No.")])
def test_entry_is_recognised_and_neither_it_nor_row_numbers_nor_a_cause_is_a_feature(
    tmp_path, entry, counter
):
    dead = np.arange(60) % 2
    columns = {counter: "count", "id": "id", entry: "entry", "age_at_entry": "age", "futime": "time"}
    settings = drafted(tmp_path, columns | {"death": dead, "chapter": np.where(dead, "Neoplasms", "")})
    assert settings["outcome"]["entry"] == entry
    assert set(settings["modality"][0]["exclude"]) == {counter, entry, "futime", "death", "chapter"}


def test_the_event_follows_the_time_that_was_chosen(tmp_path):
    columns = {"id": "id", "rtime": "time", "recur": "flag", "dtime": "time", "death": "flag"}
    assert drafted(tmp_path, columns, ["rtime"])["outcome"]["event"] == "recur"


def test_words_settle_competing_deaths_and_a_row_for_each_endpoint_gets_a_where(tmp_path):
    status = ["Living", "Died of Disease", "Died of Other Causes"] * 20
    columns = {"id": np.arange(60) // 2, "etype": [1, 2] * 30, "os_days": "time", "vital_status": status}
    drafted(tmp_path, columns, ['{ "etype" = 2 }'])
    outcome = read_cohort(tmp_path).outcome
    assert (len(outcome), outcome.event.sum(), outcome.other_death.sum()) == (30, 10, 10)


def test_a_date_of_death_serves_as_the_status(study):
    died, start = study.outcomes.pop("died") == 1, pd.Timestamp("2015-01-01")
    last = start + pd.to_timedelta((30 * study.outcomes.pop("time")).round(), "D")
    study.outcomes = study.outcomes.assign(diagnosis_date=start, last_visit=last, death_date=last[died])
    study.files["LUAD_clinicalMatrix"] = "sampleID\tage\nA\t60\n"
    draft = draft_cohort(folder := without_settings(study))
    assert not draft.blanks
    assert "LUAD_clinicalMatrix has no ending" in draft.skipped[0]
    cohort = read_cohort(folder)
    assert cohort.outcome.event.tolist() == died.tolist()
    assert cohort.endpoint.event == "death"
