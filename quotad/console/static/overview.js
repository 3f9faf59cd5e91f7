// How the daemon is doing. A token confined to a subtree sees only that subtree's spending.

import { get } from "./api.js";
import { columns, figures, ranking, spending } from "./charts.js";
import { el, empty, heading, load, panel, remember, table } from "./dom.js";

const REFRESH_MS = 5000;
const FEWEST_STEPS = 12;
const FULL = 1000;
const NODE_COLUMNS = [["Node"], ["State"], ["Last call", ".wide"], ["Lag", ".number.wide"], ["Leased", ".number"], ["In doubt", ".number"]];

export async function overviewPage(values, session) {
  const spent = spending("", values, (chosen) => remember("overview", chosen));
  if (session.scope) return [heading("Overview", `${session.scope} and the accounts beneath it.`), spent];
  return [
    heading("Overview", "Calls that this daemon answered in the last five minutes."),
    refreshed(async () => activity(await get("activity"))),
    spent,
    refreshed(async () => nodes(await get("nodes"))),
  ];
}

/** A region that is loaded again and again, but not from under the keyboard. */
function refreshed(render) {
  const region = el("div.stack.live");
  const timer = setInterval(() => {
    if (!region.isConnected) clearInterval(timer);
    else if (!document.hidden && !region.contains(document.activeElement)) load(region, render);
  }, REFRESH_MS);
  load(region, render);
  return region;
}

function perSecond(rate) {
  return rate.toLocaleString("en", { maximumFractionDigits: rate < 100 ? 1 : 0 });
}

function activity({ seconds, step_seconds, rate, rates, latencies, refusals }) {
  const steps = Math.max(FEWEST_STEPS, rates.length);
  const peak = Math.max(0, ...rates);
  const timeline = [...Array(steps - rates.length).fill(0), ...rates].map((value, index) => ({
    label: `${(steps - index) * step_seconds} s ago`,
    value: `${perSecond(value)} a second`,
    share: peak && Math.ceil((FULL * value) / peak),
  }));
  const refused = refusals.reduce((sum, [count]) => sum + count, 0);
  const reasons = refusals.map(([count, label]) => ({
    label,
    value: count.toLocaleString("en"),
    share: Math.ceil((FULL * count) / refusals[0][0]),
  }));
  return [
    figures([
      ["Operations", `${perSecond(rate)} / s`, `mean over ${seconds} s`],
      ["Median latency", latencies[50] || "–", "with the write to disk"],
      ["99th percentile", latencies[99] || "–", "with the write to disk"],
      ["Refusals", refused.toLocaleString("en"), `in ${seconds} s`],
    ]),
    el("div.pair", {},
      panel("Rate", columns(timeline, `Highest: ${perSecond(peak)} a second`)),
      panel("Refusals by reason", ranking(reasons, "Nothing was refused."))),
  ];
}

function nodes({ rows }) {
  return panel("Nodes", rows.length ? table(NODE_COLUMNS, rows) : empty("No sidecars. This daemon answers every call itself."));
}
