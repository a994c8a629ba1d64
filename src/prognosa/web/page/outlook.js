// The forecast: its sentence, figures, curve and facts.

import { drawChart, drawLegend } from "./chart.js";
import { byId, fill, html, working } from "./dom.js";
import { chanceAt, curveTitle, duration, interval, joined, mention, percent, sentence } from "./words.js";

const RISK_GROUPS = ["low", "medium", "high"];
const THIRDS = { low: "lowest", medium: "middle", high: "highest" };

/** The one figure to say first: the chance at `month`, or else the subtype. */
export function keyFigure(model, forecast, month) {
  if (!model.survival)
    return `${sentence(forecast.label)}, ${percent(forecast[`probability_${forecast.label}`])}`;
  const { words, of_incidence: ofEvent } = model.survival;
  const what = ofEvent ? `${words.event} by` : `${words.state} at`;
  return `${percent(chanceAt(model, forecast, month)[0])} ${what} ${duration(month)}, ${forecast.risk_group} risk`;
}

function headline(model, { forecast, outcome, done, month, survived }) {
  if (outcome.waiting) return working("Working out the forecast…");
  if (!forecast) {
    const [first] = model.modalities;
    const start = first
      ? `Start with ${mention(first.name)}, or any test that you have.`
      : "This model reads no tests.";
    return [
      html("strong", {}, start),
      model.survival && !survived && " Until then, the curve is that of the whole training cohort.",
    ];
  }
  const tests = joined(done.map((test) => mention(test.name)));
  const since = survived ? `, and on being ${model.survival.words.state} at month ${survived}` : "";
  const basis = html("span", { class: "quiet" }, ` Based on ${tests}${since}.`);
  if (!model.survival) return ["The most likely subtype is ", html("strong", {}, forecast.label), ".", basis];
  const expected = Math.round(100 * chanceAt(model, forecast, month)[0]);
  const amount = expected < 1 ? "fewer than 1" : expected > 99 ? "more than 99" : `about ${expected}`;
  const { words, of_incidence: ofEvent } = model.survival;
  const share = [html("strong", {}, amount), " of 100 patients like this one"];
  const time = `${duration(month)}${survived ? " from the start of follow-up" : ""}`;
  return ofEvent
    ? [`Within ${time}, ${words.event} is expected in `, share, ".", basis]
    : [`After ${time}, `, share, ` are expected to be ${words.state}.`, basis];
}

function change(model, month, forecast, previous) {
  const [now, then] = [forecast, previous.forecast].map((each) => chanceAt(model, each, month)[0]);
  const step = Math.round(100 * now) - Math.round(100 * then);
  return `${step ? `${step > 0 ? "up" : "down"} from ${percent(then)}` : "the same as"} ${previous.short}`;
}

/** Without a forecast, a blank of the same size. */
function figure(model, month, forecast, previous) {
  const [chance, low, high] = chanceAt(model, forecast, month);
  return html(
    "div",
    { class: "figure", "data-month": month },
    html("span", { class: "when" }, `At ${duration(month)}`),
    html(
      "span",
      { class: "amount" },
      html("strong", {}, forecast ? percent(chance) : "…"),
      previous && html("span", { class: "change" }, change(model, month, forecast, previous)),
    ),
    html("span", { class: "quiet" }, low == null ? "\u00a0" : `likely ${interval(low, high)}`),
  );
}

const fact = (name, value, explanation) =>
  html(
    "div",
    {},
    html("dt", {}, name),
    html("dd", {}, html("strong", {}, value), html("span", { class: "quiet" }, explanation)),
  );

function survivalFacts({ months, words, of_incidence: ofEvent }, forecast, month) {
  const group = forecast.risk_group;
  const steps = RISK_GROUPS.map((_, at) => html("i", { class: at <= RISK_GROUPS.indexOf(group) && "on" }));
  const ratio = forecast.hazard_ratio.toFixed(forecast.hazard_ratio < 1 ? 2 : 1);
  const [event, other] = ["event", "other_death"].map((cause) => forecast[`incidence_${cause}_${month}`]);
  const median = ofEvent ? `Median time to ${words.event}` : `Median ${words.survival}`;
  return [
    fact(
      "Risk group",
      [sentence(group), html("span", { class: `level ${group}` }, steps)],
      `The ${THIRDS[group]} third of training patients`,
    ),
    fact("Hazard ratio", ratio, "Against the median training patient"),
    forecast.median_months == null
      ? fact(median, "Not reached", `Within ${duration(months.at(-1))} of follow-up`)
      : fact(median, duration(forecast.median_months), "Half of such patients do better"),
    other != null &&
      (ofEvent
        ? fact(sentence(words.competing_event), percent(other), `comes first, within ${duration(month)}`)
        : fact(
            "With other deaths counted",
            percent(event),
            `have the event by ${duration(month)}; ${percent(other)} die of something else first`,
          )),
  ];
}

function subtypeFact({ classes }, forecast) {
  const chance = (name) => forecast[`probability_${name}`];
  const [best, ...others] = classes.toSorted((a, b) => chance(b) - chance(a));
  const rivals = others.slice(0, 3).map((name) => `${name} ${percent(chance(name))}`);
  return fact("Subtype", sentence(best), `${percent(chance(best))} likely; ${rivals.join(", ")}`);
}

function showCurves(model, { forecast, previous, horizons, outcome, survived }, width) {
  if (!model.survival) return;
  const {
    of_incidence: ofEvent,
    months,
    cohort_curve: survival,
    cohort_incidence: incidence,
  } = model.survival;
  const keys = ofEvent
    ? ["curve_incidence", "curve_incidence_low", "curve_incidence_high"]
    : ["curve_survival", "curve_low", "curve_high"];
  const [own, low, high] = keys.map((key) => forecast?.[key]);
  const lines = [
    // The cohort's curve is from the start of follow-up, so it is no fair match for a survivor's.
    !survived && { kind: "cohort", label: "Training cohort", values: ofEvent ? incidence : survival },
    previous && { kind: "previous", label: previous.label, values: previous.forecast[keys[0]] },
    forecast && { kind: "patient", label: "This patient", values: own },
  ].filter(Boolean);
  const chart = {
    months: outcome.value?.curve_months ?? months,
    lines,
    band: low?.[0] != null && [low, high],
    marks: forecast ? horizons.map((month) => [month, chanceAt(model, forecast, month)[0]]) : [],
    meaning: curveTitle(model),
  };
  drawChart(byId("chart"), chart, width);
  drawLegend(byId("legend"), chart);
}

export function showOutlook(model, state, chartWidth) {
  const { forecast, previous, horizons, month, done } = state;
  fill(byId("headline"), headline(model, state));
  fill(
    byId("figures"),
    done.length > 0 && horizons.map((horizon) => figure(model, horizon, forecast, previous)),
  );
  byId("horizons").hidden = !done.length;
  fill(
    byId("facts"),
    forecast && model.survival && survivalFacts(model.survival, forecast, month),
    forecast && model.classes.length > 0 && subtypeFact(model, forecast),
  );
  showCurves(model, state, chartWidth);
}
