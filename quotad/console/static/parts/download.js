// Saves a listing as CSV, in the forms that any program reads: ISO times, and numbers with a point.

import { number, printable } from "../format.js";
import { t } from "../language.js";
import { html, useState } from "../ui.js";
import { refuse } from "./action.js";
import { Problem } from "./layout.js";

const MOST_ROWS = 200_000;

/** A number of our own making, such as -0.50, which a spreadsheet may read as one. */
export const numeric = (text) => ({ text });

/** An apostrophe keeps a spreadsheet from running other text as a formula. */
function cell(value) {
  if (value?.text !== undefined) return value.text;
  const text = printable(value ?? "");
  return `"${(/^\s*[=+\-@＝＋－＠]/.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
}

/** `rows()` yields lists of objects, whose keys are the columns. */
export function Download({ file, rows, label = t("Download CSV") }) {
  const [{ count, error }, setState] = useState({});
  const save = async () => {
    const lines = [];
    for await (const page of rows()) {
      if (!lines.length && page.length) lines.push(Object.keys(page[0]).join());
      lines.push(...page.map((row) => Object.values(row).map(cell).join()));
      if (lines.length > MOST_ROWS) refuse(t("There are more than {count} rows. Narrow the search, or use the command line.", { count: number(MOST_ROWS) }));
      setState({ count: lines.length });
    }
    // The byte order mark tells Excel that it is UTF-8.
    const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: file }).click();
    URL.revokeObjectURL(href);
  };
  const start = () => {
    setState({ count: 0 });
    save().then(() => setState({}), (failure) => setState({ error: failure }));
  };
  const isBusy = count !== undefined;
  return html`<button type="button" disabled=${isBusy} onClick=${start}>${isBusy ? `${number(count)}…` : label}</button><${Problem} error=${error} />`;
}
