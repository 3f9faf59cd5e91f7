// How the daemon and the business are doing. A confined token sees its own account.

import { ask, call } from "../api.js";
import { aligned, number, printable, share, time } from "../format.js";
import { t } from "../language.js";
import { useLive } from "../live.js";
import { Columns, Figures, Ranking } from "../parts/charts.js";
import { Grid, Heading, Live, Panel } from "../parts/layout.js";
import { Spending } from "../parts/spending.js";
import { html } from "../ui.js";
import { visitor } from "../visitor.js";
import { AccountPage } from "./account.js";

const FEWEST_STEPS = 12;

export function OverviewPage({ span }) {
  if (visitor.get().scope) return html`<${AccountPage} name=${visitor.get().scope} span=${span} />`;
  return html`
    <${Heading} title=${t("Overview")} about=${t("Calls that this daemon answered in the last five minutes.")} />
    <${Activity} />
    <${Spending} span=${span} />
    <${Nodes} />`;
}

const perSecond = (rate) => t("{count} a second", { count: number(rate, rate < 100 ? 1 : 0) });
const bound = (latency) => (latency ? `${latency.beyond ? ">" : "≤"} ${number(latency.ms)} ms` : "–");

function Activity() {
  const draw = ({ seconds, step_seconds: step, rate, rates, latencies, refusals }) => {
    const steps = Math.max(FEWEST_STEPS, rates.length);
    const peak = Math.max(0, ...rates);
    const timeline = [...Array(steps - rates.length).fill(0), ...rates].map((value, index) => ({
      label: t("{count} s ago", { count: number((steps - index) * step) }),
      value: perSecond(value),
      share: peak && Math.ceil((1000 * value) / peak),
    }));
    const reasons = refusals.map(([count, label]) => ({ label, value: number(count), share: share(count, refusals[0][0]) }));
    const figures = [
      [t("Operations"), perSecond(rate), t("refused ones included")],
      [t("Median latency"), bound(latencies[50]), t("with the write to disk")],
      [t("99th percentile"), bound(latencies[99]), t("with the write to disk")],
      [t("Refusals"), number(refusals.reduce((sum, [count]) => sum + count, 0)), t("in {count} s", { count: number(seconds) })],
    ];
    return html`
      <${Figures} items=${figures} />
      <div class="pair">
        <${Panel} title=${t("Rate")}><${Columns} items=${timeline} summary=${t("Highest: {value}", { value: perSecond(peak) })} /><//>
        <${Panel} title=${t("Refusals by reason")}><${Ranking} items=${reasons} nothing=${t("Nothing was refused.")} /><//>
      </div>`;
  };
  return html`<${Live} of=${useLive(() => ask("activity"), "activity")}>${draw}<//>`;
}

function Nodes() {
  const columns = [[t("Node")], [t("State")], [t("Last call"), "wide time"], [t("Lag"), "number wide"], [t("Leased"), "number"], [t("In doubt"), "number"]];
  const states = { NODE_STATE_SERVING: t("serving"), NODE_STATE_DRAINING: t("draining"), NODE_STATE_STOPPED: t("stopped"), NODE_STATE_UNREACHABLE: t("unreachable") };
  const cells = (node) => [
    printable(node.name), states[node.state], node.last_call_time && time(node.last_call_time),
    number(node.lag_records), aligned(node.leased_quota), aligned(node.in_doubt_quota),
  ];
  return html`
    <${Live} of=${useLive(() => call("ListNodes"), "nodes")}>${({ nodes }) => html`
      <${Panel} title=${t("Nodes")}><${Grid} columns=${columns} rows=${nodes.map(cells)} nothing=${t("No sidecars. This daemon answers every call itself.")} /><//>`}
    <//>`;
}
