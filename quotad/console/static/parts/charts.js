// Figures and bars. A length is in thousandths of the whole.

import { UNLIMITED, money, points } from "../format.js";
import { t } from "../language.js";
import { html, useState } from "../ui.js";
import { Empty } from "./layout.js";

const Bar = ({ share }) => html`<span class="bar" style=${{ "--share": String(share) }}></span>`;
export const Meter = ({ share }) => html`<div class="meter"><${Bar} share=${share} /></div>`;

/** Fractions of a cent are all shown, but in smaller type. */
export function Amount({ children: text }) {
  const [, cents, fraction, rest] = text.match(/^(.*\d[.,]\d\d)(\d{1,4})(\D*)$/) ?? [];
  return cents && /^\D*[\d.,\s’]*$/.test(cents) ? html`${cents}<small>${fraction}</small>${rest}` : text;
}

export const moneyFigure = (label, quota) => [label, html`<${Amount}>${money(quota)}<//>`, String(quota) !== String(UNLIMITED) && points(quota)];

/** `items` are [label, value, note]. */
export function Figures({ items }) {
  const figure = ([label, value, note]) => html`<div><dt>${label}</dt><dd>${value}</dd><dd class="muted">${note}</dd></div>`;
  return html`<dl class="figures">${items.filter(Boolean).map(figure)}</dl>`;
}

/** Columns over time. The pointer or the arrow keys pick one, and its value is read out above. */
export function Columns({ items, summary }) {
  const [picked, pick] = useState(Infinity);
  const pressed = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) pick(Math.min(items.length - 1, Math.max(0, picked + step)));
  };
  const reset = () => pick(Infinity);
  const column = ({ share }, index) => html`<div class=${index === picked ? "picked" : ""} onPointerEnter=${() => pick(index)}><${Bar} share=${share} /></div>`;
  return html`
    <p class="readout">${items[picked] ? `${items[picked].label}: ${items[picked].value}` : summary}</p>
    <div class="columns" tabindex="0" role="img" aria-label=${`${summary}. ${t("The arrow keys read each column.")}`}
      onKeyDown=${pressed} onBlur=${reset} onMouseLeave=${reset}>${items.map(column)}</div>
    <div class="ticks">${[items[0], items[items.length >> 1], items.at(-1)].map(({ label }) => html`<span>${label}</span>`)}</div>`;
}

export function Ranking({ items, nothing }) {
  const entry = ({ label, value, share, note }) => html`
    <li><span class="name">${label}</span><span class="number">${value}</span><${Meter} share=${share} />${note && html`<p class="muted">${note}</p>`}</li>`;
  return items.length ? html`<ol class="ranking">${items.map(entry)}</ol>` : html`<${Empty}>${nothing}<//>`;
}
