"""Reports as a modality, against simulated reports whose meaning is known."""

import json

import numpy as np
import pandas as pd
import pytest

import prognosa
from prognosa import Cohort, InputError
from prognosa.cohort.records import cohort_from_records
from prognosa.cohort.simulation import draw_outcome
from prognosa.explanation.reasons import marked_text
from prognosa.modalities.text.corpus import Corpus
from prognosa.modalities.text.measurements import measure

OUTCOME = {"time": "months", "unit": "months", "event": "event", "event_value": True}
FILLER = [
    "Received in formalin.",
    "The cut surface is tan.",
    "Sections are submitted.",
    "Inked blue.",
    "Fat is seen.",
]
DENIALS = ["No evidence of {}.", "{}: not identified", "Negative for {}.", "{}: absent"]
STATEMENTS = ["There is {}.", "{}: present", "No polyp, but {} is seen."]


def reports(size, seed, finding="budding"):
    """Every report names the finding. Only negation, and the count of nodes, tell the patients apart."""
    rng = np.random.default_rng(seed)
    present, nodes = rng.random(size) < 0.4, rng.poisson(2, size) * (rng.random(size) < 0.6)
    texts = [
        "\n".join(
            [
                f"Patient Name{'abcdefghij'[row % 10]}{chr(97 + row // 10 % 26)}son, record {seed}{row:06}",
                *rng.choice(FILLER, 3),
                rng.choice(STATEMENTS if present[row] else DENIALS).format(finding),
                f"Lymph nodes: {nodes[row]} of {nodes[row] + rng.integers(10, 30)}",
            ]
        )
        for row in range(size)
    ]
    log_hazard = 1.2 * present + 0.7 * np.log1p(nodes)
    outcome = draw_outcome(log_hazard - log_hazard.mean(), rng)
    ids = [f"P{seed}-{row}" for row in range(size)]
    frame = pd.DataFrame({"patient_id": ids, "text": texts, "months": outcome.months, "event": outcome.event})
    return frame, log_hazard


def cohort_of(frame, **options):
    return Cohort.from_frames(
        {"report": frame}, frame, options={"report": {"kind": "text", **options}}, **OUTCOME
    )


TRAINING, _ = reports(500, 0)
NEW, TRUTH = reports(200, 1)


@pytest.fixture(scope="module")
def model():
    return prognosa.train(cohort_of(TRAINING))


def test_negation_and_counts_are_read_as_a_pathologist_would(model):
    assert np.corrcoef(np.log(model.predict(NEW).hazard_ratio), TRUTH)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("text", "has", "lacks"),
    [
        ("Margins: positive\nLymphatic invasion: absent", "margin positive", "lymphatic invasion"),
        ("No necrosis, but perineural invasion", "perineural invasion", "necrosis"),
        ("Negative for metastatic carcinoma. Necrosis present", "no metastatic", "no necrosis"),
        ("Vascular invasion is not identified", "no vascular invasion", "vascular invasion"),
        ("Extranodal extension: No\nGrade 3", "grade 3", "extranodal"),
        ("Necrosis: Yes\nPerineural invasion: No (see comment)", "necrosis", "perineural"),
        ("Vascular invasion: No vascular invasion | Grade 3", "grade 3", "vascular invasion"),
        ("Distant metastasis: Cannot be assessed. ypT3", "ypt3", "metastasis"),
        ("Necrosis present\nPerineural invasion\nNot identified", "necrosis", "perineural"),
        ("Necrosis:\n\nN/A\nMargins:\nInvolved by tumour", "margin involved", "necrosis"),
        ("No evidence of\nnecrosis, atypia or metastasis", "no necrosis", "metastasis"),
        ("Perineural invasion: Present  Necrosis: Not identified", "perineural", "necrosis"),
        ("Necrosis: No  Perineural invasion: Yes", "perineural", "necrosis"),
        ("Poorly differentiated carcinoma, margins negative", "poorly", "margin"),
        ("Pathologic stage: pT4a N2 MX", "pt4a", "no n2"),
        ("Poorly differentiated carcinoma ER negative, PR positive", "poorly", "er"),
        ("Negative for vascular invasion, perineural invasion.", "no perineural", "perineural"),
        ("Nodes uninvolved by metastatic carcinoma", "no metastatic", "metastatic"),
        ("Carcinoma of no special type, grade 3", "grade 3", "no type"),
        ("High grade triple negative carcinoma with necrosis", "high grade", "no necrosis"),
        ("Poorly differentiated with negative margins", "poorly", "margin"),
    ],
)
def test_a_negation_reaches_only_its_own_clause(text, has, lacks):
    assert Corpus.of([text]).having([has, lacks]).tolist() == [[True, False]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("metastatic carcinoma in three of twelve lymph nodes", {"positive nodes": 3}),
        ("level ii nodes (2/14), level iii nodes (0/9)", {"positive nodes": 2}),
        ("lymph node dissection on 3/15/2009, page 1 of 2", {}),
        ("a 2,5 x 4 cm mass", {"tumour size, mm": 40}),
        ("no evidence of malignancy in five of five lymph nodes", {"positive nodes": 0}),
        ("lymph nodes: 3/15, margins free.", {"positive nodes": 3}),
        ("renal cell carcinoma, left kidney, 7.5 cm", {"tumour size, mm": 75}),
        ("lymph nodes: 15/15 negative", {"positive nodes": 0}),
        ("2/2 lymph nodes positive, negative margins", {"positive nodes": 2}),
        ("nottingham score 8/9\nlymph nodes: 0/15", {"positive nodes": 0}),
        ("two (2) of fifteen (15) lymph nodes", {"positive nodes": 2}),
        ("number of lymph nodes examined: 15\nnumber of lymph nodes involved: 3", {"positive nodes": 3}),
        ("tumor size: .8 cm\nspecimen size: 12 x 8 cm", {"tumour size, mm": 8}),
        ("tumor size (cm): 2 .6", {"tumour size, mm": 26}),
        ("tumor size: 12 mm. tumor is 3 cm from the margin", {"tumour size, mm": 12}),
    ],
)
def test_counts_and_sizes_are_told_from_dates_pages_and_distances(text, expected):
    assert {name: each.value for name, each in measure(text).items() if "share" not in name} == expected


def test_a_patient_scores_the_same_alone_from_a_file_a_frame_or_a_request(model, tmp_path):
    together = model.predict(NEW).risk[:3]
    for row in range(3):
        (tmp_path / f"{row}.txt").write_text(NEW["text"][row].upper().replace("\n", "\r\n"), newline="")
    NEW[:3].assign(file=["0.txt", "1.txt", "2.txt"])[["patient_id", "file"]].to_csv(tmp_path / "list.csv")
    (tmp_path / "cohort.toml").write_text('[[modality]]\nname = "report"\nkind = "text"\nfile = "list.csv"')
    model.save(tmp_path / "model")
    from_files = prognosa.load(tmp_path / "model").predict(prognosa.read_cohort(tmp_path, outcomes=False))
    np.testing.assert_allclose(from_files.risk, together, atol=1e-6)
    request = cohort_from_records([{"report": {"text": NEW["text"][1]}}], {"report": "text"})
    assert model.predict(request).risk[0] == pytest.approx(together[1], abs=1e-6)
    (tmp_path / "1.txt").write_bytes(b"\xff\xfeR")
    (tmp_path / "2.txt").unlink()
    with pytest.raises(InputError, match=r"(?s)1\.txt is not text in the UTF-8.*2\.txt cannot be opened"):
        prognosa.read_cohort(tmp_path, outcomes=False)


def test_a_patients_rows_are_joined_in_any_order(model):
    lines = (
        NEW[:5].assign(text=NEW["text"][:5].str.split("\n")).explode("text").sample(frac=1, random_state=0)
    )
    forecast = model.predict(Cohort.from_frames({"report": lines}, kinds={"report": "text"}))
    whole = model.predict(NEW[:5].set_index("patient_id").loc[forecast.ids])
    np.testing.assert_allclose(forecast.risk, whole.risk, atol=1e-6)


def test_a_saved_model_keeps_no_name_or_number_of_a_patient(model, tmp_path):
    model.save(tmp_path)
    words = " ".join(
        map(str, json.loads((tmp_path / "model.json").read_text())["schema"][0]["extractor"].values())
    )
    assert "budding" in words and "son" not in words and "0000" not in words.replace(".0000", "")


def test_no_denial_reaches_another_patient_s_report():
    texts = ["Necrosis:", "Not identified", "Perineural invasion, negative for", "Necrosis"]
    assert Corpus.of(texts).having(["necrosis"])[:, 0].tolist() == [True, False, False, True]


def test_short_reports_count_where_training_had_them():
    frame = TRAINING.assign(
        text=TRAINING["text"].mask(np.arange(len(TRAINING)) % 4 == 0, "Carcinoma in situ")
    )
    assert prognosa.train(cohort_of(frame)).predict(frame[["text"]][:4]).present.all()


def test_a_remark_in_place_of_a_report_is_not_a_clean_one(model):
    forecast = model.predict(pd.DataFrame({"text": [NEW["text"][0], "Lymph nodes pending"]}))
    assert forecast.present[:, 0].tolist() == [True, False] and "not used" in forecast.cautions[1]


def test_a_report_in_other_words_is_set_aside_with_a_caution(model):
    forecast = model.predict(
        pd.DataFrame({"text": [NEW["text"][0], "Kein Anhalt für einen bösartigen Tumor", " "]})
    )
    assert forecast.present[:, 0].tolist() == [True, False, False]
    assert "none of the training reports' words" in forecast.cautions[1] and not forecast.cautions[0]


@pytest.mark.parametrize(
    ("note", "event", "share"),
    [
        ("Addendum: recurrence in the liver.", True, 0.4),
        ("Autopsy performed.", True, 0.06),
        ("Addendum: alive and well.", False, 0.3),
        ("Addendum: see chart xq.", True, 0.9),
    ],
)
def test_a_later_note_that_gives_the_outcome_away_is_refused(note, event, share):
    marked = (TRAINING["event"] == event) & (np.random.default_rng(0).random(len(TRAINING)) < share)
    leaky = TRAINING.assign(text=TRAINING["text"].mask(marked, TRAINING["text"] + "\n" + note))
    with pytest.raises(InputError, match="give the outcome away"):
        cohort_of(leaky)
    cut = cohort_of(leaky, exclude=["addendum", "autopsy"]).modalities["report"].table.text["text"]
    assert cut.tolist() == TRAINING["text"].tolist()


def test_a_grave_finding_and_an_idle_addendum_are_no_leaks():
    rng = np.random.default_rng(0)
    grave, idle = rng.random((2, 3000)) < 0.2
    outcome = draw_outcome(2.5 * grave, rng)
    text = np.char.add(
        np.where(grave, "Liver involved. ", "Liver clear. "), np.where(idle, "Addendum: stains.", "")
    )
    assert (
        len(cohort_of(pd.DataFrame({"text": text, "months": outcome.months, "event": outcome.event}))) == 3000
    )


def test_explain_marks_the_phrases_in_the_patients_own_report(model, tmp_path):
    patient = pd.DataFrame({"text": ["Inked blue. There is <b>budding</b>.\nLymph nodes: 6 of 20"]})
    explained = prognosa.explain(model, patient)
    (marked,) = marked_text(explained.main, explained.cohort, 0)
    assert "".join(text for text, _ in marked.passages) == patient["text"][0]
    raising = " ".join(text for text, value in marked.passages if value and value > 0.02)
    assert "budding" in raising and "6 of 20" in raising and "Inked" not in raising
    page = explained.report(tmp_path / "report.html").read_text()
    assert ">6 of 20</mark>" in page and "<b>" not in page.partition('class="written"')[2]


def test_a_prior_carries_what_another_cohort_learned_about_words(model):
    gains = []
    for seed in range(2, 6):
        few = cohort_of(reports(45, seed)[0])
        scores = (
            np.log(prognosa.train(few, priors=priors).predict(NEW).hazard_ratio) for priors in ([model], [])
        )
        gains.append(np.subtract(*(np.std(score - TRUTH) for score in scores)))
    assert np.mean(gains) < -0.05


def test_a_network_reads_text_and_folds_learn_their_own_vocabulary():
    result = prognosa.evaluate(
        cohort_of(TRAINING), "deepsurv", folds=2, settings={"epochs": 20, "members": 2}
    )
    assert result.metrics["models"]["deepsurv"]["harrell_c"]["value"] > 0.62
    late = TRAINING.assign(text=TRAINING["text"].mask(TRAINING.index >= 400, TRAINING["text"] + " zebra"))
    early = prognosa.train(cohort_of(late).take(np.arange(400)))
    assert '"zebra"' not in early.preprocessors["report"].names
    assert '"zebra"' in prognosa.train(cohort_of(late)).preprocessors["report"].names
