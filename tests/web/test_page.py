import io
import re
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import prognosa
from prognosa.web import limits

CLINICAL = {"age": 68, "sex": "female", "stage": "Stage II", "smoking": "smoker"}
RADIOLOGY = {"diameter_mm": 50, "sphericity": 0.7}
MARKUP = "<script>window.ran = true</script><img src=x onerror='window.ran = true'>"


def test_adding_a_test_changes_curve_and_advice_and_leaves_the_earlier_curve(
    open_page, server, library_forecast
):
    view = open_page(server.url)
    page = view.page
    expect(page.locator(".card h3")).to_have_text(["Clinical", "Radiology", "Pathology", "Expression"])
    assert view.curve("cohort") and not view.curve("patient")

    view.enter("clinical", CLINICAL)
    view.assert_shows(library_forecast(clinical=CLINICAL))
    expect(page.locator("#advice h2")).to_have_text("Next test: radiology")
    expect(page.locator("#advice")).to_contain_text("prognosis only")
    expect(page.locator("#reason")).to_contain_text("3-year survival is")
    expect(page.locator("#alternatives")).to_contain_text("pathology (")
    assert not view.curve("previous")
    first_curve, first_reason = view.curve("patient"), page.locator("#reason").inner_text()

    view.enter("radiology", RADIOLOGY)
    after = library_forecast(clinical=CLINICAL, radiology=RADIOLOGY)
    view.assert_shows(after)
    assert view.curve("previous") == first_curve != view.curve("patient")
    assert page.locator("#reason").inner_text() != first_reason
    expect(page.locator("#advice h2")).not_to_contain_text("radiology")
    expect(page.locator("#legend")).to_contain_text("Without radiology")
    expect(page.locator("#facts")).to_contain_text(after.risk_group[0].capitalize())
    expect(page.locator("#facts")).to_contain_text(after.label[0].capitalize())
    expect(page.locator("#drivers .raises").first).to_contain_text("Diameter (mm): 50")
    expect(page.locator("#weights b")).to_have_text([f"{weight:.0%}" for weight in after.weights[0, :2]])

    second_curve = view.curve("patient")
    page.get_by_role("button", name="Keep this curve").click()
    view.enter("clinical", {"stage": "Stage IV"})
    assert view.curve("previous") == second_curve
    expect(page.locator("#legend")).to_contain_text("Kept curve (Stage: Stage II)")

    page.get_by_role("button", name="New patient").click()
    view.settle()
    assert not view.curve("patient") and not view.curve("previous")
    expect(page.get_by_label("Age", exact=True)).to_have_value("")
    expect(page.locator("#advice")).to_be_hidden()


def test_a_bad_value_gets_a_readable_error_and_no_forecast_and_an_unusual_one_a_warning(open_page, server):
    view = open_page(server.url)
    page, age = view.page, view.page.get_by_label("Age", exact=True)
    view.enter("clinical", CLINICAL)
    for typed, words in (("6o", '^"6o" is not a number'), ("24000", "impossible|different scale")):
        view.enter("clinical", {"age": typed})
        expect(age).to_have_accessible_description(re.compile(words))
        expect(page.locator("#held")).to_have_text("No forecast until “Age” in clinical is corrected.")
        expect(page.locator("#results")).to_be_hidden()
        assert not view.curve("patient")
    view.enter("clinical", {"age": 105})
    expect(page.locator("#held")).to_be_hidden()
    expect(page.locator("#warnings")).to_contain_text("Age is beyond the training range")
    expect(age).to_have_accessible_description(re.compile("beyond the training range"))


def test_a_wide_table_is_uploaded_and_the_whole_view_prints_on_one_page(
    open_page, server, library_forecast, new_folder
):
    view = open_page(server.url)
    page, genes = view.page, pd.read_csv(new_folder / "expression.csv", index_col=0).iloc[2]
    typed = {"clinical": CLINICAL | {"age": 105}, "radiology": RADIOLOGY, "pathology": {"grade": "G1"}}
    for name, values in typed.items():
        view.enter(name, values)
    view.choose("Expression table", "a.csv", b"x")
    expect(view.card("expression").get_by_role("alert")).to_contain_text("a.csv")
    expect(page.locator("#warnings")).to_contain_text("Expression is left out")
    page.get_by_label("Expression table", exact=True).set_input_files(new_folder / "expression.csv")
    page.get_by_label("Which of the file's").select_option(genes.name)
    view.settle()
    view.assert_shows(library_forecast(**typed, expression=genes.to_dict()))
    assert view.printed_pages() == {"A4": 1, "Letter": 1}
    page.emulate_media(media="print")
    expect(page.locator("#entered")).to_contain_text(
        f"expression.csv, patient {genes.name}", use_inner_text=True
    )
    expect(page.locator("#sheet-heading")).to_have_text(
        re.compile(rf"name\s+\d+ {date.today():%B %Y}"), use_inner_text=True
    )


def test_many_patients_are_shown_in_the_files_order_with_their_cautions(
    open_page, server, model, new, new_folder
):
    view = open_page(f"{server.url}/#batch")
    page, table = view.page, pd.read_csv(new_folder / "clinical.csv")[::-1].reset_index(drop=True)
    table.iloc[3, 1:] = None
    view.choose("Table of patients", "ward.csv", table.to_csv(index=False).encode())
    assert view.forecast_many() == table["patient_id"].tolist()
    expected, rows = model.predict(new.cohort, ["clinical"]), page.locator("#batch-result tbody tr")
    expect(rows.first.locator("b")).to_have_text([f"{chance:.0%}" for chance in expected.survival()[-1]])
    expect(rows.nth(3)).to_contain_text("No usable data")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download forecasts.csv").click()
    forecasts = pd.read_csv(download.value.path())
    assert forecasts["patient_id"].tolist() == table["patient_id"].tolist()
    np.testing.assert_allclose(forecasts["risk"][4:], expected.risk[::-1][4:], atol=1e-6)


def test_the_sheet_and_the_identifiers_column_are_chosen_on_the_page(open_page, server):
    book = io.BytesIO()
    with pd.ExcelWriter(book) as writer:
        for sheet, names in (("2025", ["A", "B"]), ("2026", ["D", "C"])):
            pd.DataFrame({"age": [61, 72], "MRN": names}).to_excel(writer, sheet_name=sheet, index=False)
    view = open_page(f"{server.url}/#batch")
    view.choose("Table of patients", "ward.xlsx", book.getvalue())
    assert view.forecast_many() == []
    for question, choice in (("Which sheet", "2026"), ("Which column", "MRN")):
        assert not re.search(r'= "|--[a-z]', view.page.locator("#batch-result").inner_text())
        view.page.get_by_label(question).select_option(choice)
        view.settle()
    expect(view.page.locator("#batch-result tbody th")).to_have_text(["D", "C"])


def test_an_upload_past_the_limit_is_refused_with_the_limit(open_page, serving, model, monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 2**20)
    with serving(model) as api:
        view = open_page(api.base_url)
        view.choose("Expression table", "large.csv", b"0" * 2 * 2**20)
        expect(view.card("expression").get_by_role("alert")).to_have_text(
            "The upload is 2 MiB, and this server takes 1 MiB at most."
        )


@pytest.mark.parametrize("width", [390, 1280])
def test_the_first_screen_says_whom_the_model_is_for(open_page, server, model, width):
    page, cohort = open_page(server.url, width).page, prognosa.simulate(500, seed=0).cohort
    clinical, scope = cohort.modalities["clinical"].table.to_frame(), page.locator("#scope")
    measured = model.attachments["accuracy"]["calibration"]
    expect(scope).to_be_in_viewport(ratio=1)
    expect(scope).to_contain_text(f"500 simulated patients: median age {clinical['age'].median():g}")
    expect(scope).to_contain_text(f"{measured['observed']['value']:.0%} was observed")
    table = page.locator("#training table")
    expect(table).to_contain_text(f"Stage IV ({(clinical['stage'] == 'Stage IV').mean():.0%})")
    expect(page.locator("#training .mark")).to_have_count(len(measured["groups"]))
    if width > 1000:
        expect(table).to_be_in_viewport(ratio=1)


def test_about_gives_the_cohort_the_measured_accuracy_and_the_lineage(open_page, server, serving, model):
    about, measured = open_page(f"{server.url}/#about").page.locator("#about"), model.attachments["accuracy"]
    expect(about).to_contain_text("Trained on simulated: 500 patients")
    expect(about).to_contain_text(measured["verdict"])
    expect(about.get_by_role("row", name="Concordance")).to_contain_text(
        f"{measured['harrell_c']['value']:.3f}"
    )
    with serving(replace(model, attachments={})) as api:
        about = open_page(f"{api.base_url}/#about").page.locator("#about")
        expect(about).to_contain_text("No cross-validated accuracy")
        expect(about).to_contain_text("calibration was not measured")


def test_competing_events_strata_and_months_survived_give_the_librarys_numbers(open_page, serving):
    plain = prognosa.simulate(300).cohort
    clinical = plain.modalities["clinical"].table.to_frame().set_axis(plain.ids)[["age", "stage"]]
    status = plain.outcome.event * np.where(np.arange(300) % 4, 1, 2)
    outcome = pd.DataFrame(
        {"t": plain.outcome.months, "e": status, "site": ["north", "south"] * 150}, plain.ids
    )
    keys = {"event_value": 1, "competing_value": 2, "strata": "site", "endpoint": "recurrence"}
    model = prognosa.train(
        prognosa.Cohort.from_frames(
            {"clinical": clinical}, outcome, time="t", unit="months", event="e", **keys
        )
    )
    patient = pd.DataFrame({"age": [68], "stage": ["Stage III"], "site": ["south"]})
    with serving(model) as api:
        view = open_page(api.base_url)
        page = view.page
        view.enter("clinical", {"age": 68, "stage": "Stage III"})
        expect(page.locator("#warnings")).to_contain_text("With no site")
        page.get_by_label("Site").select_option("south")
        for survived in (0, 18):
            page.get_by_label("Known to be free of recurrence at month").fill(str(survived))
            chance = model.predict(patient, survived=survived).incidence(36)[0][0]
            expect(page.locator("#headline")).to_contain_text(
                f"recurrence is expected in about {100 * chance:.0f} of"
            )
        expect(page.locator(".figure .when")).to_have_text(["At 3 years", "At 5 years"])
        expect(page.locator("#headline")).to_contain_text("3 years from the start of follow-up")
        view.settle()
        south = view.curve("patient")
        page.get_by_role("button", name="Keep this curve").click()
        page.get_by_label("Site").select_option("north")
        view.settle()
        assert view.curve("previous") == south != view.curve("patient")
        expect(page.locator("#legend")).to_contain_text("Kept curve (south)")
        table = api.get("/api/template?guide=true").text + "A,68,Stage III,south\n"
        answer = api.post("/api/batch", files={"patients": ("a.csv", table)}, data={"survived": "18"}).json()
        assert answer["patients"][0]["incidence_event_36"] == pytest.approx(chance)


def test_the_longest_form_with_a_dozen_cautions_prints_on_one_page(open_page, serving):
    plain, rng = prognosa.simulate(200).cohort, np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 60)), plain.ids).add_prefix("measured_before_surgery_")
    cohort = prognosa.Cohort.from_frames({"laboratory": table})
    with serving(prognosa.train(replace(cohort, outcome=plain.outcome, label=plain.label))) as api:
        view = open_page(api.base_url)
        view.page.locator("#cards input").evaluate_all(
            """fields => fields.forEach((field, at) => {
                field.value = at < 12 ? 4.75 : 0.125;
                field.dispatchEvent(new Event("input"));
            })"""
        )
        view.settle()
        assert view.page.locator("#warnings li").count() >= 12
        assert view.printed_pages() == {"A4": 1, "Letter": 1}


def test_a_pair_that_no_training_patient_had_gets_a_caution_and_columns_their_own_names(open_page, serving):
    rng, ids = np.random.default_rng(0), [f"P{number}" for number in range(400)]
    grade = rng.choice([2, 3, 4], 400)
    histology = np.where(grade == 4, "glioblastoma", rng.choice(["astrocytoma", "oligodendroglioma"], 400))
    table = pd.DataFrame(
        {
            "histology": histology,
            "grade": grade,
            "atrx": rng.integers(2, size=400),
            "wt": rng.normal(75, 9, 400),
        },
        ids,
    )
    outcome = pd.DataFrame(
        {"t": rng.exponential(400 / grade**2 / (1 + table["atrx"])), "e": rng.random(400) < 0.8}, ids
    )
    columns = {
        "atrx": {"label": "ATRX loss", "codes": {0: "retained", 1: "lost"}},
        "wt": {"label": "Body weight", "unit": "kg"},
    }
    keys = {"time": "t", "unit": "months", "event": "e", "event_value": 1, "columns": columns}
    cohort = prognosa.Cohort.from_frames(
        {"pathology": table}, outcome.astype(float), description="Adult glioma, 1989 to 2013", **keys
    )
    with serving(prognosa.train(cohort)) as api:
        view = open_page(api.base_url)
        page = view.page
        expect(page.locator("#scope")).to_contain_text("Adult glioma, 1989 to 2013")
        expect(page.locator("#training")).to_contain_text(f"lost ({table['atrx'].mean():.0%})")
        page.get_by_label("ATRX loss").select_option(label="lost")
        page.get_by_label("Body weight (kg)").fill("80")
        view.enter("pathology", {"histology": "glioblastoma", "grade": "2"})
        expect(page.locator("#warnings")).to_have_text(
            "No training patient had histology glioblastoma with grade 2."
        )
        expect(page.locator("#drivers")).to_contain_text("ATRX loss: lost")
        view.enter("pathology", {"grade": "4"})
        expect(page.locator("#warnings")).to_be_hidden()

        page.get_by_role("link", name="Many patients").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download a table to fill in").click()
        template = download.value.path().read_bytes()
        assert b"one of 0 (retained) / 1 (lost)" in template and b"Body weight: a number in kg" in template
        view.choose(
            "Table of patients", "a.csv", template + b"B,glioblastoma,2,lost,80\nA,glioblastoma,4,1,80\n"
        )
        assert view.forecast_many() == ["B", "A"]
        expect(page.locator("#batch-result td:last-child")).to_have_text(
            [re.compile("No training patient"), ""]
        )


def test_a_network_is_worked_like_any_model(open_page, serving):
    cohort = prognosa.simulate(200).cohort.only(["clinical", "radiology"])
    network = prognosa.train(cohort, "madsurv", settings={"width": 8, "epochs": 2, "members": 1})
    with serving(network) as api:
        view = open_page(api.base_url)
        view.enter("clinical", cohort.modalities["clinical"].table.to_frame().iloc[0].to_dict())
        view.assert_shows(network.predict(cohort.take(np.arange(1)), ["clinical"]))
        expect(view.page.locator("#drivers li")).to_have_count(4)


@pytest.mark.parametrize("width", [390, 1280])
def test_axe_finds_nothing_in_any_view(open_page, server, new_folder, width):
    view = open_page(server.url, width)
    page = view.page
    view.assert_accessible()
    view.enter("clinical", CLINICAL | {"age": 105})
    page.get_by_label("Expression table", exact=True).set_input_files(new_folder / "expression.csv")
    view.assert_accessible()
    view.enter("radiology", {"sphericity": "round"})
    view.assert_accessible()
    page.get_by_role("link", name="Many patients").click()
    page.get_by_label("Table of patients", exact=True).set_input_files(new_folder / "clinical.csv")
    assert view.forecast_many()
    view.assert_accessible()
    page.get_by_role("link", name="About this model").click()
    expect(page.locator("#about")).to_be_visible()
    view.assert_accessible()


def test_it_works_by_keyboard_at_phone_width(open_page, server, library_forecast):
    view = open_page(server.url, width=340)
    page = view.page
    for _ in range(10):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.name") == "age":
            break
    for key in ("6", "8", "Tab", "f", "Tab"):
        page.keyboard.press(key)
    view.settle()
    forecast = library_forecast(clinical={"age": 68, "sex": "female"})
    expect(page.locator("#glance")).to_contain_text(f"{forecast.survival(36)[0]:.0%} alive at 3 years")
    page.get_by_role("button", name="Add radiology").press("Enter")
    expect(page.get_by_label("Diameter (mm)")).to_be_focused()
    for name in ("Many patients", "About this model", "One patient"):
        page.get_by_role("link", name=name).press("Enter")
        expect(page.get_by_role("link", name=name)).to_have_attribute("aria-current", "page")
        expect(page.locator(".view:visible")).to_have_count(1)
        assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_markup_in_any_name_shows_as_text(open_page, serving):
    cohort = prognosa.simulate(200).cohort
    clinical = cohort.modalities["clinical"].table.to_frame().assign(patient_id=cohort.ids)
    clinical = clinical.replace("female", "<script>").rename(columns={"age": MARKUP})
    read = prognosa.Cohort.from_frames({MARKUP: clinical, "other": clinical[["patient_id", "stage"]]})
    label = np.where(cohort.label == "squamous", MARKUP, "<b>").astype(object)
    with serving(prognosa.train(replace(read, outcome=cohort.outcome, label=label, name=MARKUP))) as api:
        view = open_page(api.base_url)
        page = view.page
        page.get_by_label("Sex").select_option(label="<script>")
        page.get_by_role("textbox", name=MARKUP).fill("99")
        page.keyboard.press("Enter")
        view.settle()
        expect(page.locator("#drivers")).to_contain_text("Sex: <script>")
        for part in ("#model-title", "#scope", "#headline", "#warnings", "#facts", "#weights", "#about"):
            expect(page.locator(part)).to_contain_text(MARKUP)
        assert page.locator("body script, main img").count() == 0
        assert page.evaluate("window.ran") is None


@pytest.mark.parametrize("name", ["km", "subtype only"])
def test_a_model_that_lacks_parts_shows_the_rest(open_page, serving, name):
    cohort = prognosa.simulate(200).cohort
    model = (
        prognosa.train(replace(cohort, label=None), "km")
        if name == "km"
        else prognosa.train(replace(cohort, outcome=None))
    )
    with serving(model) as api:
        view = open_page(api.base_url)
        if model.preprocessors:
            view.enter("clinical", CLINICAL)
        expect(view.page.locator("#held")).to_be_hidden()
        expect(view.page.locator("#chart")).to_be_visible(visible=name == "km")
        assert ("most likely subtype" in view.page.locator("#headline").inner_text()) == (name != "km")


def test_the_token_comes_from_the_link_or_is_typed(open_page, serving, model, library_forecast):
    token = "a-token-for-these-tests"
    with serving(model, token=token) as api:
        page = open_page(f"{api.base_url}/#token={token}").page
        expect(page.get_by_label("Age", exact=True)).to_be_visible()
        assert token not in page.url
        view = open_page(api.base_url)
        page = view.page
        for typed, shown in (
            ("wrong", page.get_by_text("not this server's token")),
            (token, page.locator("#cards")),
        ):
            page.get_by_label("Token").fill(typed)
            page.keyboard.press("Enter")
            expect(shown).to_be_visible()
        view.enter("clinical", CLINICAL)
        view.assert_shows(library_forecast(clinical=CLINICAL))
