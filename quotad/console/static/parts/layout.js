// The pieces that every page is laid out with.

import { hrefOf } from "../address.js";
import { printable } from "../format.js";
import { t } from "../language.js";
import { html, useLayoutEffect, useRef } from "../ui.js";

export const Link = ({ to, values, children }) => html`<a href=${hrefOf(to, values)}>${children}</a>`;
export const Notice = ({ children }) => children && html`<p class="notice" role="status">${children}</p>`;
export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;
export const Panel = ({ title, children }) => html`<section class="panel"><h2>${title}</h2>${children}</section>`;
export const Badges = ({ items }) => items.filter(Boolean).map((item) => html` <span class="badge">${item}</span>`);

export function AccountLink({ name, label }) {
  return html`<${Link} to="account" values=${{ name }}>${printable(name)}<//>${label && html` <span class="muted">${printable(label)}</span>`}`;
}

export function Problem({ error }) {
  return error && html`<p class="problem" role="alert">${printable(error.message[0].toUpperCase() + error.message.slice(1))}</p>`;
}

export function Heading({ title, about, children }) {
  return html`<div class="heading"><div><h1>${title}</h1>${about && html`<p class="muted">${about}</p>`}</div>${children}</div>`;
}

/** Draws what `useLive` has. Data that could not be refreshed stays, dimmed, beneath the reason. */
export function Live({ of: { data, error, outdated }, children: draw }) {
  const isWaiting = Boolean(outdated || !(data || error));
  return html`
    <div class="stack" aria-busy=${String(isWaiting)}>
      <${Problem} error=${error} />
      ${data ? html`<div class=${error ? "stack stale" : "stack"}>${draw(data)}</div>` : isWaiting && html`<p class="muted">${t("Loading…")}</p>`}
    </div>`;
}

export function LagNotice({ status }) {
  return html`<${Notice}>${status.lag_records !== "0" && t("History is behind, so the latest charges are missing.")}<//>`;
}

export const More = ({ shown, onClick }) => shown && html`<div class="more"><button onClick=${onClick}>${t("Show more")}</button></div>`;

/** `columns` are [heading, classes], and `children` are Rows. */
export function Table({ columns, class: classes = "", children }) {
  return html`
    <div class="scroller">
      <table class=${`grid ${classes}`}>
        <thead><tr>${columns.map(([heading, kind]) => html`<th scope="col" class=${kind}>${heading}</th>`)}</tr></thead>
        <tbody>${children}</tbody>
      </table>
    </div>`;
}

export function Row({ columns, cells, ...rest }) {
  return html`<tr ...${rest}>${columns.map(([, kind], index) => html`<td class=${kind}>${cells[index]}</td>`)}</tr>`;
}

/** A table whose rows are just cells. */
export function Grid({ columns, rows, nothing }) {
  if (!rows.length) return html`<${Empty}>${nothing}<//>`;
  return html`<${Table} columns=${columns}>${rows.map((cells) => html`<${Row} columns=${columns} cells=${cells} />`)}<//>`;
}

/** `items` are [name, value]. Those with no value are left out. */
export function Facts({ items }) {
  return html`<dl class="facts">${items.filter((item) => item?.[1]).map(([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>`;
}

export function Dialog({ title, onClose, children }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    dialog.current.showModal();
    dialog.current.querySelector("input")?.select();
  }, []);
  return html`
    <dialog ref=${dialog} aria-label=${title} onClose=${onClose}>
      <div class="title"><h2>${title}</h2><button onClick=${() => dialog.current.close()}>${t("Close")}</button></div>
      ${children}
    </dialog>`;
}
