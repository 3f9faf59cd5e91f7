// Forms keep their own values, so a page can be refreshed while someone types.

import { html, useEffect, useRef } from "../ui.js";

const TYPING_PAUSE_MS = 120;

/** Gives its values to `onSubmit` when it is submitted and, if `live`, as it is edited. */
export function Form({ onSubmit, live, children, ...rest }) {
  const timer = useRef();
  useEffect(() => () => clearTimeout(timer.current), []);
  const report = (form) => onSubmit(Object.fromEntries(new FormData(form)));
  const submitted = (event) => {
    event.preventDefault();
    report(event.currentTarget);
  };
  const edited = ({ currentTarget }) => {
    clearTimeout(timer.current);
    if (live) timer.current = setTimeout(() => report(currentTarget), TYPING_PAUSE_MS);
  };
  return html`<form ...${rest} onSubmit=${submitted} onInput=${edited}>${children}</form>`;
}

export function Field({ label, value = "", ...rest }) {
  return html`<label><span>${label}</span><input defaultValue=${value} autocomplete="off" spellcheck=${false} ...${rest} /></label>`;
}

export function Check({ label, name, checked }) {
  return html`<label class="check"><input type="checkbox" name=${name} value="1" defaultChecked=${Boolean(checked)} /><span>${label}</span></label>`;
}

/** `options` are [value, text]. */
export function Choice({ label, value, options, ...rest }) {
  const option = ([own, text]) => html`<option key=${own} value=${own} defaultSelected=${own === value}>${text}</option>`;
  return html`<label><span>${label}</span><select aria-label=${label} ...${rest}>${options.map(option)}</select></label>`;
}
