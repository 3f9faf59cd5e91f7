// Changes to the price book. The daemon's child works out the new book and how it differs, and SetPrices applies it.

import { ask, call } from "../api.js";
import { number, printable, typedNumber } from "../format.js";
import { t } from "../language.js";
import { html } from "../ui.js";
import { kindName } from "../words.js";
import { arrow, refuse } from "./action.js";
import { Check, Field } from "./forms.js";
import { Badges, Grid, Notice } from "./layout.js";

const MOST_PLACES = 24;

/** `propose(values)` gives the question for api/proposal, and perhaps a file. */
function priceAction(title, fields, propose) {
  return {
    method: "SetPrices",
    title,
    fields,
    async prepare(values) {
      const [question, body = ""] = propose(values);
      const proposal = await ask("proposal", question, { body, type: "application/octet-stream" });
      if (!proposal.changed) refuse(t("Nothing would change."));
      return {
        request: { document: proposal.document, base_version: proposal.base_version, note: values.reason, source: proposal.source },
        effect: [[t("Price version"), arrow(proposal.base_version, proposal.base_version + 1)], [t("Changes"), number(proposal.changed)]],
        details: html`<${Differences} ...${proposal} />`,
      };
    },
    async recover(error, request) {
      if ((await call("GetPrices")).document !== request.document) throw error;
    },
  };
}

function Differences({ changes, changed, notes, losses, lost }) {
  const actions = { added: t("added"), removed: t("removed"), changed: "" };
  const sections = { model: t("Model"), group: t("Group"), tool: t("Tool"), channel: t("Channel") };
  const value = (text) => (text === null ? t("none") : /^[\d.]+$/.test(text) ? number(text) : printable(text));
  const move = ({ what, old, new: next }) => html`<div>${printable(kindName(what))}: ${old === null ? value(next) : arrow(value(old), value(next))}</div>`;
  const cells = (change) => [
    html`${sections[change.section] ?? change.section} ${printable(change.name)}<${Badges} items=${[actions[change.action], change.tenfold && t("tenfold")]} />`,
    change.moves.map(move),
  ];
  const lossColumns = [[t("Channel")], [t("Group")], [t("Model")]];
  const rest = (count) => count > 0 && html`<p class="muted">${t("Not shown: {count}", { count: number(count) })}</p>`;
  return html`
    ${notes.map((note) => html`<${Notice}>${printable(note)}<//>`)}
    ${lost > 0 && html`
      <div class="problem stack"><b>${t("These would sell below cost:")}</b><${Grid} columns=${lossColumns} rows=${losses.map((names) => names.map(printable))} />${rest(lost - losses.length)}</div>`}
    <${Grid} columns=${[[t("Name")], [t("Change")]]} rows=${changes.map(cells)} />
    ${rest(changed - changes.length)}`;
}

/** The keys are those of `quotad prices set`. One that is left empty stays as it is. */
function edit(title, name, keys, more = null) {
  const fields = html`
    <${Field} label=${t("Name")} name="name" value=${name} required />
    ${more}
    ${Object.entries(keys).map(([key, label]) => html`<${Field} label=${label} name=${key} inputmode="decimal" placeholder=${t("as it is")} />`)}`;
  return priceAction(title, fields, (values) => {
    const given = Object.keys(keys).filter((key) => values[key].trim()).map((key) => [key, typedNumber(values[key], MOST_PLACES)]);
    return [{ name: values.name.trim(), channel: values.channel?.trim(), values: JSON.stringify(Object.fromEntries(given)) }];
  });
}

const priceKeys = () => ({
  ...Object.fromEntries(["input", "cache_read", "cache_write", "output"].map((kind) => [kind, `${kindName(kind)} ${t("/ 1M")}`])),
  per_call: `${kindName("per_call")}, ${t("each")}`,
});

export const editModel = (name) => edit(t("Edit a model"), name, priceKeys());
export const editGroup = () => edit(t("Edit a group"), "", { group_ratio: t("Group ratio") });
export const editChannel = () => edit(t("Edit a channel"), "", { cost_ratio: t("Cost ratio") });
export const editPurchasePrice = () => edit(t("Edit a model's cost"), "", priceKeys(), html`<${Field} label=${t("Channel")} name="channel" required />`);

export const upload = () => priceAction(
  t("Upload a file"),
  html`
    <label><span>${t("Price file")}</span><input type="file" name="file" required /></label>
    <${Check} label=${t("Keep what the file does not have")} name="merge" checked />`,
  ({ file, merge }) => [{ file: file.name, merge }, file],
);

export const rollBack = (version) => priceAction(t("Roll back to version {version}", { version }), null, () => [{ version }]);
