// The lines of a charge, as `quotad quote` and `quotad log` have them.

import { aligned, inCurrency, number, points, price, printable, scaled } from "../format.js";
import { t } from "../language.js";
import { html } from "../ui.js";
import { kindName, unitOf } from "../words.js";

const PLACES = 6;
const cost = (decimal) => price(decimal, PLACES, PLACES);

function cells({ kind, name, model, quantity, price: each, dollars, ratio, input_price }) {
  const label = [kindName(kind), printable(name), model && `(${printable(model)})`].filter(Boolean).join(" ");
  if (kind === "multiplier") return [label, "", `× ${number(ratio)}`, `= ${cost(dollars)}`];
  if (kind === "minimum") return [label, "", price(each), cost(dollars)];
  const derived = ratio ? ` (${price(input_price)} × ${number(ratio)})` : "";
  return [label, number(quantity), `× ${price(each)} ${unitOf(kind)}${derived}`, cost(dollars)];
}

/** What the lines come to as they are shown. A multiplier's line stands for its model's lines above it. */
function shownSum(lines) {
  const sums = new Map();
  for (const { kind, model, dollars } of lines) {
    sums.set(model, (kind === "multiplier" ? 0n : (sums.get(model) ?? 0n)) + scaled(dollars, PLACES));
  }
  return [...sums.values()].reduce((sum, part) => sum + part, 0n);
}

export function Itemisation({ of }) {
  const about = [
    printable(of.model),
    of.priced_as && t("priced as {model}", { model: printable(of.priced_as) }),
    `${t("Group")} ${printable(of.group)}`,
    of.rule && `${t("Rule")}: ${printable(of.rule)}`,
  ];
  const ratios = [[t("Model ratio"), of.model_ratio], [t("Completion ratio"), of.completion_ratio], [t("Cache ratio"), of.cache_ratio]];
  const sums = [
    [t("Subtotal"), "", "", cost(of.subtotal_dollars)],
    [of.negotiated ? t("Negotiated ratio") : t("Group ratio"), "", "", `× ${number(of.group_ratio)}`],
    [t("Total"), "", "", cost(of.total_dollars)],
  ];
  const row = ([label, quantity, each, dollars]) => html`
    <tr class=${quantity || each ? "" : "sum"}>
      <th scope="row">${label}</th><td class="number quantity">${quantity}</td><td class="price">${each}</td><td class="number dollars">${dollars}</td>
    </tr>`;
  const rounded = of.exact_quota === of.quota ? "" : ` (${t("{exact}, rounded", { exact: number(of.exact_quota) })})`;
  return html`
    <div class="itemisation">
      <h3>${about.filter(Boolean).join(", ")}</h3>
      <p class="muted">${ratios.filter(([, ratio]) => ratio).map(([name, ratio]) => `${name} ${number(ratio)}`).join(" · ")}</p>
      <table><tbody>
        ${[...of.lines.map(cells), ...sums].map(row)}
        <tr class="points"><th scope="row">${t("Charged")}</th><td class="number" colspan="3">${points(of.quota)}${rounded}</td></tr>
      </tbody></table>
      ${shownSum(of.lines) !== scaled(of.subtotal_dollars, PLACES)
        && html`<p class="muted rounding">${t("Each line is rounded for display. The subtotal adds up their exact values.")}</p>`}
      ${scaled(inCurrency(of.quota), PLACES) !== scaled(of.total_dollars, PLACES)
        && html`<p class="muted rounding">${t("The total is the exact cost. It is charged in whole points, which come to {amount}.", { amount: aligned(of.quota) })}</p>`}
    </div>`;
}
