// One account as it stands, or the list of them.

import { get } from "./api.js";
import { figures, meter, spending, withSmallFractions } from "./charts.js";
import { el, empty, field, form, heading, link, moreButton, notice, panel, remember, row, table } from "./dom.js";

const ACCOUNT_COLUMNS = [["Account"], ["Group", ".wide"], ["Wallet", ".wide"], ["Balance", ".number.wide"], ["Available", ".number"]];
const HOLD_COLUMNS = [["Account"], ["Model"], ["Expires", ".wide"], ["Held", ".number"]];

export async function accountPage(values) {
  return values.name ? oneAccount(values) : allAccounts(values.under);
}

async function allAccounts(under) {
  const first = await get("accounts", { under });
  const grid = table(ACCOUNT_COLUMNS, []);
  const cells = (item) => [
    [link("account", { name: item.name }, item.title), item.state && el("span.badge", {}, item.state)],
    item.group, item.wallet || "–", withSmallFractions(item.balance || "–"), withSmallFractions(item.available),
  ];
  const append = (answer) => grid.tBodies[0].append(...answer.rows.map((item) => row(ACCOUNT_COLUMNS, cells(item))));
  const changed = ({ name }) => location.assign(link("account", { name }).hash);
  append(first);
  return [
    heading("Accounts", under ? `${under} and those beneath it.` : "What each account can spend now."),
    form("form.filters", { changed }, field("Go to an account", "name", {}, { placeholder: "Its exact name" }), el("button.primary", {}, "Open")),
    first.rows.length ? el("div.panel.flush", {}, grid) : empty("No accounts yet. To make one: quotad account create NAME"),
    moreButton("accounts", { under }, first, append),
  ];
}

async function oneAccount(values) {
  const { name } = values;
  const account = await get("account", { name });
  const links = el("div.links", {},
    account.parent && link("account", { name: account.parent }, "Parent"),
    link("account", { under: name }, "Subtree"),
    link("log", { under: name }, "Charges"),
    link("pricing", { group: account.group }, "Prices"));
  return [
    heading(account.title, account.about, links),
    notice(account.refusal && `Paid requests are refused now: ${account.refusal}.`),
    figures([...account.figures, ["Open holds", account.open_holds, "in its subtree"]]),
    el("div.pair", {}, panel("Grants", standings(account.grants)), panel("Budgets", standings(account.budgets))),
    account.rules.length > 0 && panel("Rules and rate limits", standings(account.rules.map((text) => ({ text })))),
    account.holds.length > 0 && panel(`Holds (${account.holds.length} of ${account.open_holds})`, table(HOLD_COLUMNS, account.holds)),
    spending(name, values, (chosen) => remember("account", { name, ...chosen })),
  ];
}

function standings(items) {
  const entry = (item) => el("li", {},
    el("div.standing", {}, item.name && el("b", {}, item.name), el("span", {}, item.text)),
    "share" in item && meter(item.share),
    item.note && el("p.muted", {}, item.note));
  return items.length ? el("ul.standings", {}, items.map(entry)) : empty("None.");
}
