// A wallet's statement for a month, or a row for every wallet.

import { choose } from "../address.js";
import { ask, listed, pagesOf } from "../api.js";
import { aligned, inCurrency, localParts, number, printable, time } from "../format.js";
import { t, zone } from "../language.js";
import { useGrowing } from "../live.js";
import { Download, numeric } from "../parts/download.js";
import { Field, Form } from "../parts/forms.js";
import { Grid, Heading, LagNotice, Link, Live, More } from "../parts/layout.js";
import { html } from "../ui.js";
import { movementName } from "../words.js";

const STEP = 100;
const REFRESH_MS = 10_000;

export function StatementPage({ account, since = localParts(new Date()).date.slice(0, 7), until }) {
  const request = async () => {
    const { start_time, end_time } = await ask("filter", { since, until, zone: zone.get() });
    return { account, start_time, end_time };
  };
  const [View, rows] = account ? [OneWallet, csvOfOne] : [AllWallets, csvOfAll];
  return html`
    <${Heading} title=${account ? t("Statement") : t("Statements")} about=${account && printable(account)}>
      <div class="actions"><${Download} file="statement.csv" rows=${() => rows(request)} /></div>
    <//>
    <${Form} class="filters" onSubmit=${choose}>
      <${Field} label=${t("From")} name="since" value=${since} placeholder="2027-01" />
      <${Field} label=${t("Before")} name="until" value=${until} placeholder="2027-02" />
      <button class="primary">${t("Show")}</button>
    <//>
    <${View} request=${request} about=${[account, since, until]} />`;
}

/** Each is a time, a name, a detail and an amount. */
function linesOf({ start_time: start, end_time: end }, statement, movements) {
  return [
    [start, t("Opening balance"), "", statement.opening_quota],
    ...movements.map((movement) => [movement.time, movementName(movement.kind), [movement.id, movement.receipt_id, movement.reason].filter(Boolean).join(", "), movement.quota]),
    ...statement.charges.map((row) => ["", t("Charges"), `${row.model || row.label || "…"} × ${number(row.charges)}`, String(-BigInt(row.charged_quota))]),
    [end, t("Closing balance"), "", statement.closing_quota],
  ];
}

async function readOne(request, count) {
  const asked = await request();
  let statement;
  const movements = [];
  for await (const page of pagesOf("GetStatement", { ...asked, page_size: Math.min(count, 1000) })) {
    statement ??= page;
    movements.push(...page.movements);
    if (movements.length >= count && page.next_page_token) return { lines: linesOf(asked, statement, movements), status: page.status, more: true };
  }
  return { lines: linesOf(asked, statement, movements), status: statement.status };
}

function OneWallet({ request, about }) {
  const statement = useGrowing((count) => readOne(request, count), about, STEP, REFRESH_MS);
  const columns = [[t("Time"), "time wide"], [""], [""], [t("Amount"), "number"]];
  const cells = ([when, name, detail, quota]) => [when && time(when), name, printable(detail), aligned(quota)];
  return html`
    <${Live} of=${statement}>${({ lines, status, more }) => html`
      <${LagNotice} status=${status} />
      <div class="panel flush"><${Grid} columns=${columns} rows=${lines.map(cells)} /></div>
      <${More} shown=${more} onClick=${statement.showMore} />`}
    <//>`;
}

async function* csvOfOne(request) {
  const { lines } = await readOne(request, Infinity);
  yield lines.map(([when, kind, detail, quota]) => ({ time: when, kind, detail, quota: numeric(quota), amount: numeric(inCurrency(quota)) }));
}

const amounts = () => ({
  opening_quota: t("Opening balance"), credited_quota: t("Credit"), granted_quota: t("Grant"), debited_quota: t("Debit"),
  charged_quota: t("Charges"), refunded_quota: t("Refund"), expired_quota: t("Expiry"), closing_quota: t("Closing balance"),
});

function AllWallets({ request, about }) {
  const wallets = useGrowing(async (count) => listed("ListStatements", await request(), "statements", count), about, STEP, REFRESH_MS);
  const [, since, until] = about;
  const columns = [[t("Account")], ...Object.values(amounts()).map((heading) => [heading, "number"])];
  const cells = (row) => [
    html`<${Link} to="statement" values=${{ account: row.account, since, until }}>${printable(row.account)}<//>`,
    ...Object.keys(amounts()).map((field) => aligned(row[field])),
  ];
  return html`
    <${Live} of=${wallets}>${({ items, more }) => html`
      <div class="panel flush"><${Grid} columns=${columns} rows=${items.map(cells)} nothing=${t("No account matches.")} /></div>
      <${More} shown=${more} onClick=${wallets.showMore} />`}
    <//>`;
}

async function* csvOfAll(request) {
  const row = (wallet) => ({ account: wallet.account, ...Object.fromEntries(Object.keys(amounts()).map((field) => [field.replace("_quota", ""), numeric(inCurrency(wallet[field]))])) });
  for await (const page of pagesOf("ListStatements", await request())) yield page.statements.map(row);
}
