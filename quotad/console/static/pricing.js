// A card for each model, and the calculator.

import { get } from "./api.js";
import { choice, el, empty, field, form, heading, load, moreButton, remember, valuesOf } from "./dom.js";
import { itemisation } from "./itemisation.js";

const SORTS = [
  ["name", "Name"],
  ["input", "Cheapest input"],
  ["-input", "Dearest input"],
  ["output", "Cheapest output"],
  ["-output", "Dearest output"],
];
const EXAMPLE_USAGE = { input: "1000", output: "500", calls: "1", seconds: "1" };

export async function pricingPage(values) {
  const { groups } = await get("models");
  const results = el("div.stack");
  const show = (chosen) => load(results, async () => cards(chosen, await get("models", chosen)));
  const changed = (chosen) => {
    remember("pricing", chosen);
    show(chosen);
  };
  const controls = form("form.filters", { changed, live: true },
    field("Search", "search", values, { type: "search", placeholder: "Model name" }),
    choice("Group", "group", { group: "default", ...values }, groups.map(([name, ratio]) => [name, `${name} × ${ratio}`])),
    choice("Sort by", "sort", values, SORTS));
  show(valuesOf(controls));
  return [heading("Pricing", "Dollars per million tokens, with the group's ratio applied."), controls, results];
}

function cards(chosen, first) {
  if (!first.total) return empty("No model has that name.");
  const grid = el("div.cards");
  const append = (answer) => grid.append(...answer.cards.map((model) => card(model, chosen.group)));
  append(first);
  const count = `${first.total.toLocaleString("en")} model${first.total === 1 ? "" : "s"}, price version ${first.version}`;
  return [el("p.muted", { role: "status" }, count), grid, moreButton("models", chosen, first, append)];
}

function priceList(lines) {
  const line = ([label, price, unit]) => el("div", {}, el("dt", {}, label), el("dd", {}, el("b", {}, price), " ", el("span.muted", {}, unit)));
  return el("dl.prices", {}, lines.map(line));
}

function card(model, group) {
  const ratio = ([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value || "–"));
  const more = model.more.map(([title, lines]) => [el("h3", {}, title), priceList(lines)]);
  const onclick = () => openCalculator(model, group);
  return el("article.card", {},
    el("div.title", {}, el("h2", {}, model.title), el("button", { onclick, ariaLabel: `Calculate ${model.title}` }, "Calculate")),
    priceList(model.prices),
    model.priced_as && el("p.muted", {}, `Priced as ${model.priced_as}`),
    more.length > 0 && el("details", {}, el("summary", {}, "More prices"), more),
    el("dl.ratios", { ariaLabel: "Ratios" }, model.ratios.map(ratio)));
}

function openCalculator(model, group) {
  const result = el("div", { ariaLive: "polite" });
  const changed = (usage) => load(result, async () => itemisation(await get("quote", { ...usage, model: model.name, group })));
  const fields = model.fields.map(([name, label]) => field(label, name, EXAMPLE_USAGE, { inputMode: "numeric", placeholder: "0" }));
  const usage = form("form.filters", { changed, live: true }, fields);
  const dialog = el("dialog", { ariaLabel: "Calculator", onclose: () => dialog.remove() },
    el("div.title", {}, el("h2", {}, "Calculator"), el("button", { onclick: () => dialog.close() }, "Close")),
    model.fields.some(([name]) => name === "cache_read") && el("p.muted", {}, "Count cached tokens under Cache read, and not under Input too."),
    usage,
    result);
  document.querySelector("main").append(dialog);
  dialog.showModal();
  usage.querySelector("input")?.select();
  changed(valuesOf(usage));
}
