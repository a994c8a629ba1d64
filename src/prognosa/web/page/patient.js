// The one-patient view: its state, the actions that change it, and the drawing of it.

import { byId, failure, fill, html, list, setBusy, setValue } from "./dom.js";
import { ImageCard, TableCard } from "./file-cards.js";
import { findings } from "./findings.js";
import { FormCard } from "./form-card.js";
import { Live } from "./live.js";
import { keyFigure, showOutlook } from "./outlook.js";
import { showAdvice, showDrivers, showOutlines, showPhrases, showWeights } from "./reasons.js";
import { TextCard } from "./text-card.js";
import { columnTitle, duration, mention, title } from "./words.js";

const CARDS = { form: FormCard, table: TableCard, image: ImageCard, text: TextCard };
const HORIZONS = [1, 3, 6, 12, 24, 36, 60, 120];
const USUAL_HORIZONS = [12, 36, 60];
const MOST_FIELDS_UNFOLDED = 16;
const PRINTED_CHART_WIDTH = 520;
// A script cannot measure the printed page, so the room on it is counted in letters. A fuller sheet shrinks.
const [FULL_SHEET, FIXED_PARTS] = [7600, 6000];

/** All that belongs to one patient. `entries` maps each card that was touched to what it was given. */
const NO_PATIENT = {
  entries: new Map(),
  stratum: "",
  survived: "",
  kept: null,
  enlarged: null,
  printing: false,
};

function offeredHorizons(survival) {
  const last = survival?.months.at(-1) ?? 0;
  const offered = HORIZONS.filter((month) => month <= last).slice(-5);
  return offered.length || !survival ? offered : [Number((last * 0.9).toPrecision(1))];
}

export class PatientView {
  constructor(model) {
    this.model = model;
    this.cards = model.modalities.map((modality, at) => new CARDS[modality.entry](modality, at, this));
    this.offered = offeredHorizons(model.survival);
    const usual = this.offered.filter((month) => USUAL_HORIZONS.includes(month));
    const horizons = usual.length > 1 ? usual : this.offered.slice(-3);
    const month = horizons[Math.floor(horizons.length / 2)] ?? null;
    this.live = new Live({ ...NO_PATIENT, horizons, month, onPaper: false }, (state, ask) =>
      this.draw(state, findings(this, state, ask)),
    );
    // With long forms, later cards start folded, so that all the tests can be seen at once.
    if (this.cards.flatMap((card) => card.fields ?? []).length > MOST_FIELDS_UNFOLDED) {
      for (const card of this.cards.slice(1)) card.element.open = false;
    }
    byId("cards").append(...this.cards.map((card) => card.element));
    byId("survival").hidden = byId("month").hidden = !model.survival;
    this.addHorizons();
    this.addSetting();
    this.listen();
    this.live.redraw();
  }

  addHorizons() {
    const { live } = this;
    for (const month of this.offered) {
      const onchange = ({ target }) => {
        const isOn = (each) => (each === month ? target.checked : live.state.horizons.includes(each));
        live.change({ horizons: this.offered.filter(isOn) });
      };
      const box = html("input", { type: "checkbox", checked: live.state.horizons.includes(month), onchange });
      byId("horizons").append(html("label", {}, box, html("span", {}, duration(month))));
      byId("month").append(
        html("option", { value: month, selected: month === live.state.month }, `At ${duration(month)}`),
      );
    }
  }

  addSetting() {
    const { survival } = this.model;
    byId("setting").hidden = !survival;
    if (!survival) return;
    fill(byId("survived-label"), `Known to be ${survival.words.state} at month`);
    byId("stratum").parentElement.hidden = !survival.strata;
    fill(byId("stratum-label"), survival.strata && title(survival.strata.column));
    byId("stratum").append(
      ...(survival.strata?.names ?? []).map((value) => html("option", { value }, value)),
    );
  }

  listen() {
    const { live } = this;
    const on = (id, event, action) => byId(id).addEventListener(event, action);
    on("tests", "submit", (event) => event.preventDefault());
    on("month", "change", ({ target }) => live.change({ month: Number(target.value) }));
    on("stratum", "change", ({ target }) => live.change({ stratum: target.value, printing: false }));
    on("survived", "input", ({ target }) =>
      live.change({ survived: target.value, printing: false }, { typing: true }),
    );
    on("new-patient", "click", () => (live.change(NO_PATIENT), this.cards[0]?.focus()));
    on("keep", "click", () => live.change({ kept: live.state.kept ? null : this.keepable }));
    on("print", "click", () => live.change({ printing: true }));
    on("glance", "click", () => byId("outlook").scrollIntoView());
    on("enlarged", "close", () => live.change({ enlarged: null }));
    on("close-enlarged", "click", () => live.change({ enlarged: null }));
    addEventListener("keydown", (event) => {
      if (event.key !== "p" || !(event.ctrlKey || event.metaKey) || byId("patient").hidden) return;
      event.preventDefault();
      live.change({ printing: true });
    });
    addEventListener("beforeprint", () => live.change({ onPaper: true }));
    addEventListener("afterprint", () => live.change({ onPaper: false }));
    new ResizeObserver(() => requestAnimationFrame(() => live.redraw())).observe(byId("outlook"));
    new IntersectionObserver(([seen]) => byId("glance").classList.toggle("away", seen.isIntersecting), {
      rootMargin: "0px 0px -25% 0px",
    }).observe(byId("outlook"));
  }

  entry(card) {
    return this.live.state.entries.get(card) ?? card.blank;
  }

  edit(card, changes, options) {
    const entries = new Map(this.live.state.entries).set(card, { ...this.entry(card), ...changes });
    this.live.change({ entries, printing: false }, options);
  }

  remove(card) {
    const entries = new Map([...this.live.state.entries].filter(([each]) => each !== card));
    this.live.change({ entries, printing: false });
  }

  draw(state, found) {
    const { model, live } = this;
    const { tests, done, outcome, forecast, advice } = found;
    const problems = outcome.error?.problems ?? [];
    const advised = advice.value?.patients[0].next_test;
    for (const test of tests) {
      const own = problems.filter((problem) => problem.loc?.[3] === test.name);
      const cautions = (outcome.value?.findings ?? []).filter(
        (each) => each.caution && each.modality === test.name,
      );
      test.card.show({ ...test, cautions }, own, test.name === advised);
    }
    // What "Keep this curve" would keep: the values of this very drawing.
    this.keepable = {
      patient: found.patient,
      stratum: state.stratum,
      entered: done.flatMap((test) => test.entered),
    };

    for (const id of ["stratum", "survived"]) setValue(byId(id), state[id]);
    setValue(byId("month"), String(found.month));
    for (const option of byId("month").options) option.disabled = Number(option.value) <= found.survived;
    byId("outlook").ariaBusy = found.waiting ? "true" : null;
    for (const id of ["forecast", "headline", "weights"]) setBusy(byId(id), Boolean(outcome.waiting));
    byId("training").hidden = tests.some((test) => test.status);
    byId("results").hidden = Boolean(outcome.error);
    fill(byId("held"), outcome.error && this.whyHeld(outcome.error));
    fill(byId("identity"), found.identity && `Patient ${found.identity.id}`);
    fill(byId("warnings"), found.warnings.length > 0 && list(found.warnings));
    showOutlook(model, { ...state, ...found }, state.onPaper ? PRINTED_CHART_WIDTH : undefined);
    showAdvice(advice, tests, live);
    showDrivers(model, found.drivers, live);
    showWeights(this.cards.length > 1 && forecast, done);
    showPhrases(found.drivers.value?.patients[0].texts ?? []);
    showOutlines(done, live);
    fill(
      byId("glance"),
      forecast && [html("b", {}, keyFigure(model, forecast, found.month)), "See the outlook ↓"],
    );
    byId("actions").hidden = !done.length;
    byId("keep").disabled = !forecast;
    fill(byId("keep"), model.survival && (state.kept ? "Drop the kept curve" : "Keep this curve"));
    this.drawSheet(state, found);
  }

  whyHeld(error) {
    const [, , , name, field] = error.problems.find((problem) => problem.loc?.[3])?.loc ?? [];
    if (!name) return ["No forecast. ", failure(error, () => this.live.retry())];
    const { columns } = this.model.modalities.find((modality) => modality.name === name);
    const column = columns.find((each) => each.name === field);
    return `No forecast until ${column ? `“${columnTitle(column)}” in ` : ""}${mention(name)} is corrected.`;
  }

  /** Print waits for every answer. The browser's own menu cannot be made to, so its sheet says what it lacks. */
  drawSheet({ printing, stratum }, { done, waiting, outcome }) {
    const entered = done.map((test) =>
      html("p", {}, html("b", {}, `${title(test.name)}. `), test.entered.join("; ")),
    );
    if (stratum)
      entered.push(html("p", {}, html("b", {}, `${title(this.model.survival.strata.column)}. `), stratum));
    fill(byId("entered"), done.length > 0 && [html("h2", {}, "What was entered"), entered]);
    fill(byId("date"), new Date().toLocaleDateString("en-GB", { dateStyle: "long" }));
    fill(byId("print"), printing ? "Preparing the sheet…" : "Print");
    const letters = ["entered", "warnings", "advice", "scope"]
      .map((id) => byId(id).textContent)
      .join("").length;
    document.body.style.setProperty("--sheet-zoom", Math.min(1, FULL_SHEET / (FIXED_PARTS + letters)));
    byId("unfinished").hidden = !waiting;
    if (!printing || waiting) return;
    queueMicrotask(() => {
      if (!this.live.state.printing) return;
      this.live.change({ printing: false });
      if (!outcome.error) print();
    });
  }
}
