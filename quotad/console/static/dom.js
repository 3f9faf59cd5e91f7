// Builds elements. Text only ever becomes a text node, so no name or tag can be taken for markup.

import { get, queryOf } from "./api.js";

const TYPING_PAUSE_MS = 120;
const latestLoad = new WeakMap();

/** el("td.number", { title: "…" }, "text", child). Empty children are skipped. */
export function el(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  if (classes.length) element.className = classes.join(" ");
  element.append(...nodes(children));
  return element;
}

export function nodes(children) {
  return [children].flat(Infinity).filter(Boolean);
}

export function link(page, values, text) {
  return el("a", { href: `#${page}${queryOf(values)}` }, text);
}

/** Fills `region` with what `render` gives, or with the error. An answer that a later one overtook is dropped. */
export async function load(region, render) {
  const mine = Symbol();
  latestLoad.set(region, mine);
  region.ariaBusy = "true";
  const content = await render().catch((error) => problem(error.message));
  if (latestLoad.get(region) !== mine) return;
  region.replaceChildren(...nodes(content));
  region.ariaBusy = "false";
}

export function problem(message) {
  return el("p.problem", { role: "alert" }, message[0].toUpperCase() + message.slice(1));
}

export function notice(text) {
  return text && el("p.notice", { role: "status" }, text);
}

export function empty(text) {
  return el("p.empty", {}, text);
}

export function heading(title, about, ...controls) {
  return el("div.heading", {}, el("div", {}, el("h1", {}, title), about && el("p.muted", {}, about)), controls);
}

export function panel(title, ...content) {
  return el("section.panel", {}, el("h2", {}, title), content);
}

export function field(label, name, values, properties = {}) {
  const input = el("input", { name, value: values[name] ?? "", autocomplete: "off", spellcheck: false, ...properties });
  return el("label", {}, el("span", {}, label), input);
}

export function choice(label, name, values, options) {
  const items = options.map(([value, text]) => el("option", { value, selected: value === values[name] }, text));
  return el("label", {}, el("span", {}, label), el("select", { name, ariaLabel: label }, items));
}

export function valuesOf(form) {
  return Object.fromEntries(new FormData(form));
}

/** A form that calls `changed` with its values when it is submitted or, if `live`, as it is edited. */
export function form(selector, { changed, live }, ...fields) {
  let timer;
  const element = el(selector, {}, fields);
  const report = () => element.isConnected && changed(valuesOf(element));
  element.onsubmit = (event) => {
    event.preventDefault();
    report();
  };
  element.oninput = () => {
    clearTimeout(timer);
    if (live) timer = setTimeout(report, TYPING_PAUSE_MS);
  };
  return element;
}

/** Keeps the address in step with a page's controls, so that it can be shared. */
export function remember(page, values) {
  history.replaceState(null, "", `#${page}${queryOf(values)}`);
}

/** `columns` are [heading, classes], and each row has a cell for each. */
export function table(columns, rows) {
  const head = el("tr", {}, columns.map(([text, classes = ""]) => el(`th${classes}`, { scope: "col" }, text)));
  return el("table.grid", {}, el("thead", {}, head), el("tbody", {}, rows.map((cells) => row(columns, cells))));
}

export function row(columns, cells) {
  return el("tr", {}, cells.map((cell, index) => el(`td${columns[index][1] ?? ""}`, {}, cell)));
}

/** A button that fetches the pages after `first` and gives each to `append`. */
export function moreButton(name, values, first, append) {
  let page = first.next_page;
  const failure = el("div");
  const onclick = async () => {
    if (button.ariaDisabled === "true") return;
    button.ariaDisabled = "true";
    await load(failure, async () => {
      const answer = await get(name, { ...values, page });
      append(answer);
      page = answer.next_page;
    });
    Object.assign(button, { ariaDisabled: "false", hidden: !page });
  };
  const button = el("button", { onclick }, "Show more");
  return page && el("div.more", {}, failure, button);
}
