// A card for each model, at the prices in force now for a group or an account.

import { choose } from "../address.js";
import { ask } from "../api.js";
import { money, number, price, printable } from "../format.js";
import { t } from "../language.js";
import { useGrowing } from "../live.js";
import { ActionButton } from "../parts/action.js";
import { Calculator } from "../parts/calculator.js";
import { Choice, Field, Form } from "../parts/forms.js";
import { Badges, Empty, Heading, Live, More } from "../parts/layout.js";
import { editModel } from "../parts/price_actions.js";
import { html, useRef, useState } from "../ui.js";
import { visitor } from "../visitor.js";
import { conditions, kindName, unitOf } from "../words.js";

const STEP = 48;
// A rule by time of day can come into force at any minute.
const REFRESH_MS = 20_000;

export function PricingPage({ search = "", group = "", sort = "name", account = visitor.get().scope }) {
  const chosen = { search, group, sort, account };
  const models = useGrowing((count) => ask("models", { ...chosen, count }), chosen, STEP, REFRESH_MS, visitor.get().price_version);
  const [calculated, calculate] = useState();
  const terms = useRef();
  terms.current = models.data ?? terms.current;
  const sorts = [["name", t("Name")], ["input", t("Cheapest input")], ["-input", t("Dearest input")], ["output", t("Cheapest output")], ["-output", t("Dearest output")]];
  const groups = terms.current?.groups.map(([name, ratio]) => [name, `${printable(name)} × ${number(ratio)}`]) ?? [];
  const draw = (answer) => {
    if (!answer.groups.some(([name]) => name === answer.group)) return html`<p class="problem" role="alert">${t("There is no group “{group}”.", { group: printable(answer.group) })}</p>`;
    if (!answer.total) return html`<${Empty}>${t("No model has that name.")}<//>`;
    const model = answer.cards.find(({ name }) => name === calculated);
    return html`
      <p class="muted" role="status">${t("Models: {count}", { count: number(answer.total) })} · ${t("Price version")} ${answer.version}</p>
      <div class="cards">${answer.cards.map((card) => html`<${Card} key=${card.name} model=${card} onCalculate=${() => calculate(card.name)} />`)}</div>
      <${More} shown=${answer.more} onClick=${models.showMore} />
      ${model && html`<${Calculator} model=${model} group=${answer.group} account=${account} onClose=${() => calculate()} />`}`;
  };
  const shownGroup = terms.current?.group ?? group;
  return html`
    <${Heading} title=${t("Pricing")} about=${account ? t("What {account} pays now, with any negotiated ratio.", { account: printable(account) }) : t("The prices in force now, with the group's ratio applied.")} />
    <${Explanation} />
    <${Form} class="filters" live onSubmit=${choose}>
      <${Field} label=${t("Search")} name="search" type="search" value=${search} placeholder=${t("Model")} />
      <${Choice} key=${shownGroup} label=${t("Group")} name="group" value=${shownGroup}
        options=${groups.some(([name]) => name === shownGroup) ? groups : [[shownGroup, printable(shownGroup)], ...groups]} />
      <${Choice} label=${t("Sort by")} name="sort" value=${sort} options=${sorts} />
    <//>
    <${Live} of=${models}>${draw}<//>`;
}

function Explanation() {
  return html`
    <details class="explanation">
      <summary>${t("How a charge is worked out")}</summary>
      <p><code>${t("points = (input + output × completion ratio) × model ratio × group ratio")}</code></p>
      <ul>
        <li>${t("The model ratio is the points for one input token. A ratio of 1 is {price} per million tokens.", { price: money(1_000_000) })}</li>
        <li>${t("The completion ratio says how many input tokens one output token costs. Cached input has a ratio of its own.")}</li>
        <li>${t("The group ratio is your discount or surcharge on the whole. A negotiated ratio replaces it.")}</li>
      </ul>
    </details>`;
}

function Prices({ lines }) {
  const line = ([kind, each, name]) => html`
    <div><dt>${name ? printable(name) : kindName(kind)}</dt><dd><b>${price(each)}</b> <span class="muted">${kind !== "minimum_charge" && unitOf(kind)}</span></dd></div>`;
  return html`<dl class="prices">${lines.map(line)}</dl>`;
}

const ruleName = (rule) => [rule.name && printable(rule.name), conditions(rule)].filter(Boolean).join(": ") || t("Otherwise");

function Card({ model, onCalculate }) {
  const ratios = [[t("Model"), model.ratios.model], [t("Completion"), model.ratios.completion], [t("Cache"), model.ratios.cache]];
  const ratio = ([name, value]) => html`<div><dt>${name}</dt><dd>${value.exact ? "" : "≈ "}${number(value.ratio)}</dd></div>`;
  const section = (title, lines) => lines.length > 0 && html`<h3>${title}</h3><${Prices} lines=${lines} />`;
  const hasMore = [model.other_prices, model.tools, model.other_tiers, model.bounds].some((lines) => lines.length);
  return html`
    <article class="card">
      <div class="title">
        <h2>${printable(model.name)}<${Badges} items=${[model.negotiated && t("negotiated")]} /></h2>
        <div class="actions">
          <${ActionButton} action=${editModel(model.name)} label=${t("Edit")} />
          <button aria-label=${`${t("Calculate")} ${printable(model.name)}`} onClick=${onCalculate}>${t("Calculate")}</button>
        </div>
      </div>
      <${Prices} lines=${model.prices} />
      ${conditions(model.rule) && html`<p class="muted">${t("In force now")}: ${ruleName(model.rule)}</p>`}
      ${model.priced_as && html`<p class="muted">${t("priced as {model}", { model: printable(model.priced_as) })}</p>`}
      ${hasMore && html`
        <details>
          <summary>${t("More prices")}</summary>
          ${section(t("Other prices"), model.other_prices)}
          ${model.bounds.map(([kind, bound]) => html`<p class="muted">${kindName(kind)}: ${kind === "minimum_charge" ? price(bound) : number(bound)}</p>`)}
          ${model.other_tiers.map(({ rule, prices }) => section(ruleName(rule), prices))}
          ${section(t("Tools"), model.tools.map(([name, each]) => ["tool", each, name]))}
        </details>`}
      <dl class="ratios" aria-label=${t("Ratios")}>
        ${[...ratios.filter(([, value]) => value), [model.negotiated ? t("negotiated") : t("Group"), { ratio: model.group_ratio, exact: true }]].map(ratio)}
      </dl>
    </article>`;
}
