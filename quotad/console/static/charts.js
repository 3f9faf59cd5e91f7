// Figures and bars. A length is in thousandths of the whole.

import { el, empty, link, notice, panel, choice, form, load } from "./dom.js";
import { get } from "./api.js";

const SPANS = [["30d", "Last 30 days"], ["24h", "Last 24 hours"], ["7d", "Last 7 days"], ["90d", "Last 90 days"]];

function bar(share) {
  const element = el("span.bar");
  element.style.setProperty("--share", share);
  return element;
}

export function meter(share) {
  return el("div.meter", {}, bar(share));
}

/** Fractions of a cent are all shown, but in smaller type. */
export function withSmallFractions(value) {
  const [, cents, rest] = value.match(/^(-?\$[\d,]+\.\d\d)(\d+)$/) ?? [];
  return cents ? [cents, el("small", {}, rest)] : value;
}

export function figures(items) {
  const figure = ([label, value, note]) => el("div", {}, el("dt", {}, label), el("dd", {}, withSmallFractions(value)), el("dd.muted", {}, note));
  return el("dl.figures", {}, items.map(figure));
}

/** Columns over time. The pointer or the arrow keys pick one, and its value is read out above. */
export function columns(items, summary) {
  let picked = items.length;
  const readout = el("p.readout", { ariaLive: "polite" }, summary);
  const pick = (index) => {
    picked = index;
    slots.forEach((slot, at) => slot.classList.toggle("picked", at === index));
    readout.textContent = items[index] ? `${items[index].label}: ${items[index].value}` : summary;
  };
  const slots = items.map((item, index) => el("div", { onpointerenter: () => pick(index) }, bar(item.share)));
  const onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) pick(Math.min(items.length - 1, Math.max(0, picked + step)));
  };
  const reset = () => pick(items.length);
  const ariaLabel = `${summary}. The arrow keys read each column.`;
  const plot = el("div.columns", { tabIndex: 0, role: "img", ariaLabel, onkeydown, onblur: reset, onmouseleave: reset }, slots);
  const ticks = [items[0], items[items.length >> 1], items.at(-1)].map((item) => el("span", {}, item.label));
  return [readout, plot, el("div.ticks", {}, ticks)];
}

export function ranking(items, nothing, labelOf = (item) => item.label) {
  const entry = (item) => el("li", {}, el("span.name", {}, labelOf(item)), el("span.number", {}, withSmallFractions(item.value)), meter(item.share));
  return items.length ? el("ol.ranking", {}, items.map(entry)) : empty(nothing);
}

/** The spending of `under` and the accounts beneath it, or of all that the token sees. */
export function spending(under, values, onChange) {
  const region = el("div.stack");
  const show = ({ span }) => load(region, async () => spendingPanels(under, await get("spending", { under, span })));
  const changed = (chosen) => {
    onChange(chosen);
    show(chosen);
  };
  show(values);
  const control = form("form.inline", { changed, live: true }, choice("Period", "span", values, SPANS));
  return [el("div.heading", {}, el("h2", {}, "Spending"), control), region];
}

function spendingPanels(under, report) {
  const nothing = "No charges in this period.";
  const toLog = (item) => (item.name ? link("log", { under, model: item.name }, item.label) : item.label);
  const toAccount = (item) => link("account", { name: item.name }, item.label);
  return [
    notice(report.notice),
    figures(report.figures),
    panel(`By ${report.unit} (UTC)`, report.models.length ? columns(report.columns, `Highest: ${report.peak}`) : empty(nothing)),
    el("div.pair", {},
      panel("Top models", ranking(report.models, nothing, toLog)),
      panel("Top spenders", ranking(report.accounts, nothing, toAccount))),
  ];
}
