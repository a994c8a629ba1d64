// From the state of the one-patient view to everything that is known of that patient now.

import * as api from "./api.js";
import { joined, mention, sentence, title } from "./words.js";

const NOTHING = {};

const refusedLocally = (msg) => new api.Refused(422, [{ msg }]);

/** A patient whose only data cannot be used gets a row without numbers. */
function unlessBlank(outcome) {
  const row = outcome.value?.patients[0];
  return row && (row.risk ?? row.label) == null ? { error: refusedLocally(row.cautions) } : outcome;
}

const record = (tests) => Object.fromEntries(tests.map(({ name, values }) => [name, values]));

/** Each card's reading of its entry: first those that were begun, in the order in which they were. */
function readTests(cards, entries, ask) {
  const order = [...new Set([...entries.keys(), ...cards])];
  return order.map((card) => {
    const entry = entries.get(card) ?? card.blank;
    return { card, name: card.name, entry, ...card.read(entry, ask) };
  });
}

function mixUp(done) {
  const named = done.filter((test) => test.identity);
  if (new Set(named.map((test) => test.identity.key)).size < 2) return null;
  const owners = joined(named.map(({ name, identity }) => `${mention(name)} is of patient ${identity.id}`));
  return refusedLocally(`The tests are of different patients: ${owners}. Choose one patient.`);
}

/**
 * The values to compare with: those that the user kept, or else the present ones without the latest test.
 * Neither depends on the values that were passed on the way here.
 */
function comparison(done, kept, stratum) {
  if (kept && JSON.stringify([kept.patient, kept.stratum]) !== JSON.stringify([record(done), stratum])) {
    const now = new Set(done.flatMap((test) => test.entered));
    const differing = kept.entered.filter((value) => !now.has(value));
    if (kept.stratum !== stratum) differing.unshift(kept.stratum || "all strata");
    const label = `Kept curve${differing.length ? ` (${differing.join("; ")})` : ""}`;
    return { patient: { ...kept.patient, stratum: kept.stratum }, label, short: "when kept" };
  }
  if (done.length < 2) return null;
  const latest = mention(done.at(-1).name);
  return { patient: record(done.slice(0, -1)), label: `Without ${latest}`, short: `without ${latest}` };
}

function inOwnWords(tests, { modality, column, caution, text }) {
  const { columns = [] } = tests.find(({ name }) => name === modality)?.card.modality ?? {};
  const label = columns.find(({ name }) => name === column)?.label;
  return label ? `${label}: ${caution || text}` : sentence(caution || text);
}

function warnings(tests, answer) {
  const leftOut = tests.filter((test) => test.leftOut);
  const all = [
    ...leftOut.map(({ name, leftOut: why }) => `${title(name)} is left out: ${why}.`),
    ...(answer ? tests.flatMap((test) => test.warnings ?? []).map(sentence) : []),
    ...(answer?.findings ?? []).map((finding) => inOwnWords(tests, finding)),
  ];
  return [...new Set(all)];
}

/** The times that are still ahead of the patient, among those chosen. */
function timesAhead({ model, offered }, { horizons, month }, survived) {
  const ahead = offered.filter((each) => each > survived);
  if (!model.survival || month > survived)
    return { month, horizons: horizons.filter((each) => each > survived) };
  const next = ahead[0] ?? Math.floor(model.survival.months.at(-1));
  return { month: next, horizons: ahead.length ? ahead : [next] };
}

export function findings(view, state, ask) {
  const { model, cards, offered } = view;
  const { entries, kept, stratum } = state;
  const typed = Number(state.survived.replace(",", "."));
  const survived = typed > 0 && Number.isFinite(typed) ? typed : 0;
  const { month, horizons } = timesAhead(view, state, survived);
  const tests = readTests(cards, entries, ask);
  const done = tests.filter((test) => test.values);
  const about = ({ stratum: own = stratum, ...patient }, operation, more) =>
    ask(api.question, operation, { patients: [{ ...patient, ...(own && { stratum: own }) }], ...more });
  const times = model.survival && { months: [...new Set([...offered, month])], survived };
  const predict = (patient) => about(patient, "predict", { ...times, curves: true });
  const unread = typed !== survived && refusedLocally("Give the month as a number, such as 18.");

  const [patient, error, other] = [record(done), unread || mixUp(done), comparison(done, kept, stratum)];
  const outcome = error ? { error } : done.length ? unlessBlank(predict(patient)) : NOTHING;
  const earlier = other && !error ? unlessBlank(predict(other.patient)) : NOTHING;
  // These are slower, so they are asked only for values that the server has accepted. Both concern the
  // start of follow-up, and would contradict a survivor's forecast.
  const followUp = (operation, more) =>
    survived
      ? NOTHING
      : outcome.value
        ? about(patient, operation, { months: month, ...more })
        : { waiting: outcome.waiting };
  const advice = model.advises ? followUp("advise") : NOTHING;
  const drivers = followUp("explain", { contributions: false });
  const forecast = outcome.value?.patients[0];
  return {
    survived,
    month,
    horizons,
    tests,
    done,
    patient,
    outcome,
    forecast,
    previous: forecast && earlier.value && { ...other, forecast: earlier.value.patients[0] },
    advice,
    drivers,
    warnings: warnings(tests, outcome.value),
    identity: error ? null : done.find((test) => test.identity)?.identity,
    waiting: [outcome, earlier, advice, drivers, ...tests].some((part) => part.waiting),
  };
}
