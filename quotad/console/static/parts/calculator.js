// Prices a request with the daemon's own code.

import { ask } from "../api.js";
import { printable, typedNumber } from "../format.js";
import { t } from "../language.js";
import { useLive } from "../live.js";
import { html, useState } from "../ui.js";
import { visitor } from "../visitor.js";
import { kindName, tierName } from "../words.js";
import { Choice, Field, Form } from "./forms.js";
import { Itemisation } from "./itemisation.js";
import { Dialog, Live } from "./layout.js";

const EXAMPLE = { input: "1000", output: "500", characters: "1000", per_call: "1", per_second: "1", pixels: "1048576" };
const NANOSECOND_PLACES = 9;

/** A Usage, from the form's fields: a kind, "tool:NAME" or "option:NAME". */
function usageOf({ service_tier: tier = "standard", ...values }) {
  const usage = { tool_calls: {}, options: {}, service_tier: `SERVICE_TIER_${tier === "standard" ? "UNSPECIFIED" : tier.toUpperCase()}` };
  for (const [field, text] of Object.entries(values).filter(([, given]) => given.trim())) {
    const [, kind, name] = field.match(/^([^:]*):?(.*)$/);
    if (kind === "option") usage.options[name] = text;
    else if (kind === "tool") usage.tool_calls[name] = typedNumber(text, 0);
    else if (kind === "per_second") usage.duration = `${typedNumber(text, NANOSECOND_PLACES)}s`;
    else usage[{ per_call: "calls", characters: "characters", pixels: "pixels" }[kind] ?? `${kind}_tokens`] = typedNumber(text, 0);
  }
  return usage;
}

export function Calculator({ model, group, account, onClose }) {
  const [values, setValues] = useState(Object.fromEntries(model.counts.map((kind) => [kind, EXAMPLE[kind] ?? ""])));
  const read = async () => ask("quote", { model: model.name, group, account, usage: JSON.stringify(usageOf(values)) });
  const count = (label, name) => html`<${Field} label=${label} name=${name} value=${EXAMPLE[name]} inputmode="decimal" placeholder="0" />`;
  const option = ([name, choices]) => html`<${Choice} label=${printable(name)} name=${`option:${name}`} options=${["", ...choices].map((one) => [one, printable(one)])} />`;
  return html`
    <${Dialog} title=${t("Calculator")} onClose=${onClose}>
      ${model.counts.includes("cache_read") && html`<p class="muted">${t("Count cached tokens under Cache read, and not under Input too.")}</p>`}
      <${Form} class="stack" live onSubmit=${setValues}>
        <div class="filters">
          ${model.counts.map((kind) => count(kindName(kind), kind))}
          <${Choice} label=${t("Service tier")} name="service_tier" options=${model.service_tiers.map((tier) => [tier, tierName(tier)])} />
          ${Object.entries(model.options).map(option)}
        </div>
        ${model.tools.length > 0 && html`
          <details><summary>${t("Tools")}</summary><div class="filters">${model.tools.map(([name]) => count(printable(name), `tool:${name}`))}</div></details>`}
      <//>
      <div aria-live="polite">
        <${Live} of=${useLive(read, [values, visitor.get().price_version], Infinity)}>${(itemisation) => html`<${Itemisation} of=${itemisation} />`}<//>
      </div>
    <//>`;
}
