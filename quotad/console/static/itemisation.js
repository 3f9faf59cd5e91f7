// The lines of a charge, in the words that `quotad quote` and `quotad log` print.

import { el } from "./dom.js";

export function itemisation({ title, ratios, rows, points }) {
  const line = ([label, quantity, price, dollars]) =>
    el(quantity || price ? "tr" : "tr.sum", {},
      el("th", { scope: "row" }, label),
      el("td.number.quantity", {}, quantity),
      el("td.price", {}, price),
      el("td.number.dollars", {}, dollars));
  const last = el("tr.points", {}, el("th", { scope: "row" }, points[0]), el("td.number", { colSpan: 3 }, points[1]));
  return el("div.itemisation", {},
    el("h3", {}, title),
    el("p.muted", {}, ratios),
    el("table", {}, el("tbody", {}, rows.map(line), last)));
}
