// The log of charges. Its rows stay put while they are read, and it says when there are newer ones.

import { choose, useKept } from "../address.js";
import { ask, call, pagesOf } from "../api.js";
import { aligned, inCurrency, number, printable, time } from "../format.js";
import { t, zone } from "../language.js";
import { useLive } from "../live.js";
import { Download, numeric } from "../parts/download.js";
import { Check, Field, Form } from "../parts/forms.js";
import { AccountLink, Badges, Empty, Heading, LagNotice, Live, More, Notice, Problem, Row, Table } from "../parts/layout.js";
import { Receipt, remarksOf } from "../parts/receipt.js";
import { html, useState } from "../ui.js";
import { visitor } from "../visitor.js";

const PAGE_SIZE = 50;
const RARER_FILTERS = ["under", "group", "tag", "node", "session", "channel", "since", "until", "marked", "test"];

export function ReceiptPage({ id = "" }) {
  return html`<${Heading} title=${t("Receipt")} /><${Receipt} id=${id} />`;
}

export function LogPage({ open, ...chosen }) {
  const [searches, setSearches] = useKept("searches", 0);
  const field = (label, name, placeholder) => html`<${Field} label=${label} name=${name} value=${chosen[name]} placeholder=${placeholder} />`;
  const search = (values) => {
    choose({ marked: "", test: "", open: "", ...values });
    setSearches(searches + 1);
  };
  const [isUnfolded] = useState(RARER_FILTERS.some((name) => chosen[name]));
  const given = Object.fromEntries(Object.entries(chosen).filter(([, value]) => value).sort());
  return html`
    <${Heading} title=${t("Log")} about=${t("Every charge, newest first. Open one to see why it cost what it did.")}>
      ${!chosen.id && html`<div class="actions"><${Download} file="charges.csv" rows=${() => csvRows(given)} /></div>`}
    <//>
    <${Form} class="stack" onSubmit=${search}>
      <div class="filters">
        ${field(t("Id"), "id", t("Request, reservation or receipt"))}${field(t("Account"), "account")}${field(t("Model"), "model")}
        <button class="primary">${t("Search")}</button>
      </div>
      <details open=${isUnfolded}>
        <summary>${t("More filters")}</summary>
        <div class="filters">
          ${field(t("Subtree"), "under")}${field(t("Group"), "group")}${field(t("Tag"), "tag", "key=value")}${field(t("Node"), "node")}
          ${field(t("Session"), "session")}${!visitor.get().scope && field(t("Channel"), "channel")}
          ${field(t("From"), "since", "2027-01-31 08:00, 7d")}${field(t("Before"), "until", "2027-02-01")}
          <${Check} label=${t("Marked receipts")} name="marked" checked=${chosen.marked} />
          <${Check} label=${t("Test accounts too")} name="test" checked=${chosen.test} />
        </div>
      </details>
    <//>
    <${Charges} key=${JSON.stringify([given, searches])} chosen=${given} searches=${searches} open=${open} onRefresh=${() => setSearches(searches + 1)} />`;
}

const filterOf = (chosen) => ask("filter", { ...chosen, zone: zone.get() });

/** An id is looked for in every account. The Account filter only tells apart those that share a request id. */
async function find({ id, account }) {
  const everywhere = () => call("FindReceipts", { id: id.trim() });
  return account ? call("FindReceipts", { id: id.trim(), account: account.trim() }).catch(everywhere) : everywhere();
}

function Charges({ chosen, searches, open, onRefresh }) {
  const [loaded, keep] = useKept([chosen, searches], null);
  const [failure, setFailure] = useState();
  const newest = useLive(async () => {
    const filter = chosen.id ? null : await filterOf(chosen);
    const page = filter ? await call("ListReceipts", { filter, page_size: PAGE_SIZE }) : await find(chosen);
    if (!loaded?.receipts.length) keep({ ...page, filter });
    return page;
  }, chosen);
  const showMore = async () => {
    const page = await call("ListReceipts", { filter: loaded.filter, page_size: PAGE_SIZE, page_token: loaded.next_page_token });
    keep({ ...loaded, receipts: [...loaded.receipts, ...page.receipts], next_page_token: page.next_page_token });
  };
  const fresh = new Map(newest.data?.receipts.map((receipt) => [receipt.receipt_id, receipt]));
  const draw = ({ receipts, truncated, next_page_token: more, status }) => {
    const hasNewer = newest.data?.receipts[0] && newest.data.receipts[0].receipt_id !== receipts[0]?.receipt_id;
    const opened = open || (chosen.id && receipts.length === 1 && open === undefined ? receipts[0].receipt_id : "");
    const row = ({ receipt_id: id }, index) => html`<${Charge} key=${id} receipt=${fresh.get(id) ?? receipts[index]} isOpen=${id === opened} />`;
    return html`
      <${LagNotice} status=${newest.data?.status ?? status} />
      <${Notice}>${truncated && t("More charges have this request id: name an account.")}<//>
      ${hasNewer && html`<div class="more"><button onClick=${onRefresh}>${t("Show newer charges")}</button></div>`}
      ${receipts.length
        ? html`<div class="panel flush"><${Table} class="log" columns=${columns()}>${receipts.map(row)}<//></div>`
        : html`<${Empty}>${t("No charges match.")}<//>`}
      <${Problem} error=${failure} />
      <${More} shown=${Boolean(more)} onClick=${() => showMore().then(() => setFailure(), setFailure)} />`;
  };
  return html`<${Live} of=${{ data: loaded, error: newest.error }}>${draw}<//>`;
}

const columns = () => [
  [t("Time"), "time"], [t("Account"), "account"], [t("Model"), "model"], [t("Group"), "wider"],
  [t("Input"), "number wide"], [t("Cached"), "number wide"], [t("Output"), "number wide"], [t("Points"), "number wider"], [t("Amount"), "number cost"],
];

function Charge({ receipt, isOpen }) {
  const total = (...names) => names.flatMap((name) => visitor.get().token_totals[name]).reduce((sum, field) => sum + BigInt(receipt.usage?.[field] ?? 0), 0n);
  const cells = [
    html`<button class="toggle" aria-expanded=${String(isOpen)}>${time(receipt.time)}</button>`,
    html`<${AccountLink} name=${receipt.account} />`,
    html`${printable(receipt.model || `(${receipt.label})`)}<${Badges} items=${remarksOf(receipt)} />`,
    printable(receipt.group),
    ...[total("input_tokens", "cache_write_tokens"), total("cache_read_tokens"), total("output_tokens"), receipt.charged_quota].map((count) => number(count)),
    aligned(receipt.charged_quota),
  ];
  const clicked = ({ target }) => target.closest("a") || choose({ open: isOpen ? "" : receipt.receipt_id });
  return html`
    <${Row} columns=${columns()} cells=${cells} onClick=${clicked} />
    ${isOpen && html`<tr class="opened"><td colspan=${cells.length}><${Receipt} id=${receipt.receipt_id} /></td></tr>`}`;
}

async function* csvRows(chosen) {
  const texts = ["time", "receipt_id", "request_id", "reservation_id", "account", "node", "model", "group", "label", "session", ...(visitor.get().scope ? [] : ["channel"])];
  const counts = Object.values(visitor.get().token_totals).flat();
  const amounts = ["price_version", "charged_quota", "held_quota", "refunded_quota", "cache_saved_quota", ...(visitor.get().scope ? [] : ["cost_quota"])];
  const row = (receipt) => Object.fromEntries([
    ...texts.map((name) => [name, receipt[name]]),
    ...counts.map((name) => [name, numeric(receipt.usage?.[name] ?? "0")]),
    ...amounts.map((name) => [name, numeric(receipt[name])]),
    ["charged_amount", numeric(inCurrency(receipt.charged_quota))],
    ["marks", receipt.marks.join(" ")],
    ["tags", Object.keys(receipt.tags).length ? JSON.stringify(receipt.tags) : ""],
  ]);
  for await (const page of pagesOf("ListReceipts", { filter: await filterOf(chosen), page_size: 1000 })) yield page.receipts.map(row);
}
