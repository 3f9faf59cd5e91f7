// Revenue over a period, by time, model, channel and account, with cost and margin for those who may see them.

import { choose } from "../address.js";
import { ask, call } from "../api.js";
import { aligned, clock, day, localParts, money, number, printable, share } from "../format.js";
import { t, zone } from "../language.js";
import { useLive } from "../live.js";
import { html } from "../ui.js";
import { visitor } from "../visitor.js";
import { Amount, Columns, Figures, Ranking, moneyFigure } from "./charts.js";
import { Choice } from "./forms.js";
import { AccountLink, Empty, Grid, LagNotice, Link, Live, Panel } from "./layout.js";

const TOP = 8;
const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const DAYS = { "7d": 7, "30d": 30, "90d": 90 };

const revenue = (totals) => BigInt(totals.charged_quota) - BigInt(totals.refunded_quota);
const dateBefore = (days) => new Date(Date.parse(localParts(new Date()).date) - days * DAY_MS).toISOString().slice(0, 10);

/** The report's filter, its unit of time, and the start of each column. */
async function periodOf(span, under) {
  const filterOf = (since, until) => ask("filter", { since, until, under, zone: zone.get() });
  const hours = (first, end) => Array.from({ length: Math.ceil((end - first) / HOUR_MS) }, (_, index) => first + index * HOUR_MS);
  if (span === "yesterday") {
    const filter = await filterOf(dateBefore(1), dateBefore(0));
    return { filter, unit: "hour", starts: hours(Date.parse(filter.start_time), Date.parse(filter.end_time)) };
  }
  if (span === "24h") {
    const now = new Date();
    const end = now.setSeconds(0, 0) - localParts(now).minute * 60_000 + HOUR_MS;
    return { filter: await filterOf(new Date(end - DAY_MS).toISOString()), unit: "hour", starts: hours(end - DAY_MS, end) };
  }
  const dates = Array.from({ length: DAYS[span] ?? DAYS["30d"] }, (_, before) => dateBefore(before)).reverse();
  return { filter: await filterOf(dates[0]), unit: "day", starts: dates.map(Date.parse) };
}

async function read(span, under) {
  const period = await periodOf(span, under);
  const report = (more) => call("ReportUsage", { filter: period.filter, time_zone: zone.get(), ...more });
  const [times, models, accounts, channels, risk] = await Promise.all([
    report({ by: [period.unit] }),
    report({ by: ["model"], top: TOP }),
    report({ by: ["account"], top: TOP }),
    !visitor.get().scope && report({ by: ["channel"], top: TOP }),
    report({ at_risk: true }),
  ]);
  const { labels } = await call("GetLabels", { accounts: accounts.rows.map((row) => row.keys[0]) });
  return { ...period, times, models, accounts, labels, risk: risk.total, channels: channels?.rows?.some((row) => row.keys[0]) && channels };
}

export function Spending({ under, span = "30d" }) {
  const spans = [["30d", t("Last 30 days")], ["24h", t("Last 24 hours")], ["yesterday", t("Yesterday")], ["7d", t("Last 7 days")], ["90d", t("Last 90 days")]];
  return html`
    <div class="heading inline">
      <h2>${visitor.get().scope || under ? t("Spending") : t("Business")}</h2>
      <${Choice} label=${t("Period")} value=${span} options=${spans} onChange=${(event) => choose({ span: event.target.value })} />
    </div>
    <${Live} of=${useLive(() => read(span, under), [span, under])}>${(report) => html`<${Report} ...${report} under=${under} />`}<//>`;
}

const known = (quota) => (quota ? aligned(quota) : t("unknown"));
const costOf = ({ margin }) => (margin ? `${t("Cost")} ${known(margin.cost_quota)} · ${t("Margin")} ${known(margin.margin_quota)}` : "");

function Report({ under, unit, starts, times, models, accounts, channels, labels, risk }) {
  const { total } = times;
  const margin = channels && total.margin;
  const uncosted = margin && margin.unknown_charges !== "0" && t("Charges of unknown cost: {count}", { count: number(margin.unknown_charges) });
  const figures = [
    moneyFigure(visitor.get().scope || under ? t("Spent") : t("Revenue"), revenue(total)),
    total.refunded_quota !== "0" && moneyFigure(BigInt(total.refunded_quota) > 0n ? t("Refunded") : t("Corrections"), total.refunded_quota.replace("-", "")),
    margin && [t("Cost"), html`<${Amount}>${margin.cost_quota ? money(margin.cost_quota) : t("unknown")}<//>`, uncosted],
    margin && [t("Margin"), html`<${Amount}>${margin.margin_quota ? money(margin.margin_quota) : t("unknown")}<//>`, uncosted],
    moneyFigure(t("Cache saved"), total.cache_saved_quota),
    [t("Charges"), number(total.charges), html`<${Link} to="log" values=${{ under, marked: "1" }}>${t("Marked receipts")}<//>`],
    !visitor.get().scope && [t("Revenue at risk"), html`<${Amount}>${money(risk.unsettled_quota)}<//>`, t("Holds that expired unsettled: {count}", { count: number(risk.unsettled_holds) })],
  ];
  const nothing = t("No charges in this period.");
  const ranked = ({ rows }, labelOf) => rows.map(({ keys: [key], totals }) => ({
    label: labelOf(key),
    value: html`<${Amount}>${aligned(revenue(totals))}<//>`,
    share: share(revenue(totals), revenue(rows[0].totals)),
    note: margin && costOf(totals),
  }));
  const inLog = (field, none) => (key) => (key ? html`<${Link} to="log" values=${{ under, [field]: key }}>${printable(key)}<//>` : none);
  const labelAt = unit === "hour" ? clock : day;
  return html`
    <${LagNotice} status=${times.status} />
    <${Figures} items=${figures} />
    <${Panel} title=${`${unit === "hour" ? t("By hour") : t("By day")} (${zone.get()})`}>
      ${times.rows.length ? html`<${Timeline} rows=${times.rows} starts=${starts} labelAt=${labelAt} />` : html`<${Empty}>${nothing}<//>`}
      ${margin && html`<${Margins} rows=${times.rows} labelAt=${labelAt} />`}
    <//>
    <div class="pair">
      <${Panel} title=${t("Top models")}><${Ranking} items=${ranked(models, inLog("model", t("Flat amount")))} nothing=${nothing} /><//>
      <${Panel} title=${t("Top spenders")}>
        <${Ranking} items=${ranked(accounts, (name) => html`<${AccountLink} name=${name} label=${Object.hasOwn(labels, name) && labels[name]} />`)} nothing=${nothing} />
      <//>
    </div>
    ${channels && html`<${Panel} title=${t("Channels")}><${Ranking} items=${ranked(channels, inLog("channel", t("none")))} /><//>`}`;
}

function Timeline({ rows, starts, labelAt }) {
  const earned = new Map(rows.map((row) => [Date.parse(row.keys[0]), revenue(row.totals)]));
  const peak = [...earned.values()].reduce((most, quota) => (quota > most ? quota : most), 0n);
  const items = starts.map((start) => ({ label: labelAt(start), value: money(earned.get(start) ?? 0n), share: share(earned.get(start) ?? 0n, peak) }));
  return html`<${Columns} items=${items} summary=${t("Highest: {value}", { value: money(peak) })} />`;
}

function Margins({ rows, labelAt }) {
  const columns = [[t("Time")], [t("Revenue"), "number"], [t("Cost"), "number"], [t("Margin"), "number"]];
  const cells = ({ keys, totals }) => [labelAt(keys[0]), aligned(revenue(totals)), known(totals.margin?.cost_quota), known(totals.margin?.margin_quota)];
  return html`<details><summary>${t("Cost and margin")}</summary><${Grid} columns=${columns} rows=${rows.map(cells).reverse()} /></details>`;
}
