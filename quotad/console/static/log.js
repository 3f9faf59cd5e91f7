// The log of charges. Each row opens into its receipt.

import { get } from "./api.js";
import { el, empty, field, form, heading, link, load, moreButton, notice, remember, row, table } from "./dom.js";
import { itemisation } from "./itemisation.js";

const COLUMNS = [
  ["Time (UTC)", ".time"],
  ["Account", ".account"],
  ["Model", ".model"],
  ["Group", ".wide"],
  ["Input", ".number.wide"],
  ["Cached", ".number.wide"],
  ["Output", ".number.wide"],
  ["Quota", ".number.wide"],
  ["Dollars", ".number.cost"],
];
const RARER_FILTERS = ["under", "group", "tag", "node", "since", "until", "test"];

export async function logPage(values) {
  const results = el("div.stack");
  const show = (chosen) => load(results, async () => charges(chosen, await get("log", chosen)));
  const changed = (chosen) => {
    remember("log", chosen);
    show(chosen);
  };
  const filters = form("form.stack", { changed },
    el("div.filters", {},
      field("Id", "id", values, { placeholder: "Request, reservation or receipt" }),
      field("Account", "account", values),
      field("Model", "model", values),
      el("button.primary", {}, "Search")),
    el("details", { open: RARER_FILTERS.some((name) => values[name]) },
      el("summary", {}, "More filters"),
      el("div.filters", {},
        field("Subtree", "under", values),
        field("Group", "group", values),
        field("Tag", "tag", values, { placeholder: "key=value" }),
        field("Node", "node", values),
        field("From (UTC)", "since", values, { type: "datetime-local" }),
        field("Before (UTC)", "until", values, { type: "datetime-local" }),
        field("Test accounts too", "test", { test: "1" }, { type: "checkbox", checked: Boolean(values.test) }))));
  show(values);
  return [heading("Log", "Every charge, newest first. Open one to see why it cost what it did."), filters, results];
}

function charges(chosen, first) {
  if (!first.rows.length) return [notice(first.notice), empty("No charges match.")];
  const grid = table(COLUMNS, []);
  const append = (answer) => grid.tBodies[0].append(...answer.rows.map(charge));
  grid.classList.add("log");
  append(first);
  if (chosen.id && first.rows.length === 1) grid.querySelector("tbody tr").click();
  return [notice(first.notice), el("div.panel.flush", {}, grid), moreButton("log", chosen, first, append)];
}

function charge(item) {
  const toggle = el("button.toggle", { ariaExpanded: "false" }, item.time);
  const line = row(COLUMNS, [
    toggle,
    link("account", { name: item.account_name }, item.account),
    [item.model, item.remarks && el("span.badge", {}, item.remarks)],
    item.group, item.input, item.cached, item.output, item.quota, `$${item.dollars}`,
  ]);
  const region = el("div.receipt");
  const opened = el("tr.opened", {}, el("td", { colSpan: COLUMNS.length }, region));
  line.onclick = ({ target }) => {
    if (target.closest("a")) return;
    const opening = toggle.ariaExpanded === "false";
    toggle.ariaExpanded = String(opening);
    if (!opening) return opened.remove();
    line.after(opened);
    load(region, async () => receipt(await get("receipt", { id: item.id })));
  };
  return line;
}

function receipt(answer) {
  const facts = answer.facts.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]);
  return [answer.itemisation && itemisation(answer.itemisation), el("dl.facts", {}, facts), answer.rounding && el("p.muted", {}, answer.rounding)];
}
