// A change is made in three steps: fill in, see the effect, confirm. It is sent with the same id however often.

import { Failure, call } from "../api.js";
import { t } from "../language.js";
import { changed } from "../live.js";
import { html, shared, stored, useRef, useState } from "../ui.js";
import { can, visitor } from "../visitor.js";
import { Field, Form } from "./forms.js";
import { Dialog, Facts, Notice, Problem } from "./layout.js";

// Made twice with two ids, these would move money twice. So one that was not answered is kept through a reload.
const MOVE_MONEY = ["Credit", "Debit", "CreateGrant", "Refund"];
const unanswered = stored(sessionStorage, "unanswered", {});
const opened = shared(null);

function newId() {
  return `console-${Array.from(crypto.getRandomValues(new Uint32Array(3)), (part) => part.toString(16).padStart(8, "0")).join("")}`;
}

async function send(id, change) {
  const forget = () => unanswered.set(Object.fromEntries(Object.entries(unanswered.get()).filter(([other]) => other !== id)));
  if (MOVE_MONEY.includes(change.method)) unanswered.set({ ...unanswered.get(), [id]: change });
  try {
    const response = await call(change.method, change.request);
    forget();
    return response;
  } catch (error) {
    if (!error.unanswered) forget();
    throw error;
  } finally {
    changed.set(id);
  }
}

export const arrow = (before, after) => `${before} → ${after}`;

/**
 * A button that opens an action, if the token may call its `method`. An action also has:
 * - `title`, and `fields` to fill in;
 * - `prepare(values, id)`, which gives the `request`, its `effect` as [name, value], and perhaps `details` to show;
 * - perhaps `outcome(response)`, to show afterwards;
 * - perhaps `recover(error, request)`, for a retry that is refused because the first try was made.
 */
export function ActionButton({ action, label = action.title }) {
  return can(action.method) && html`<button onClick=${() => opened.set(action)}>${label}</button>`;
}

export function OpenAction() {
  const action = opened.use();
  return action && can(action.method) && html`<${Dialog} title=${action.title} onClose=${() => opened.set(null)}><${Steps} action=${action} /><//>`;
}

function Steps({ action }) {
  const [{ prepared, error, outcome, inDoubt }, setState] = useState({});
  const isBusy = useRef(false);
  const once = (work) => async (values) => {
    if (isBusy.current) return;
    isBusy.current = true;
    await work(values).catch((failure) => setState({ prepared, error: failure, inDoubt: Boolean(prepared && failure.unanswered) }));
    isBusy.current = false;
  };
  const review = once(async (values) => {
    const id = newId();
    setState({ prepared: { id, ...(await action.prepare(values, id)) } });
  });
  const confirm = once(async () => {
    const { id, request, effect } = prepared;
    const change = { method: action.method, request, title: action.title, effect, by: visitor.get().name };
    const response = await send(id, change).catch((failure) => {
      if (inDoubt && !failure.unanswered && action.recover) return action.recover(failure, request);
      throw failure;
    });
    if (action.outcome) setState({ outcome: action.outcome(response) });
    else opened.set(null);
  });
  return outcome ?? html`
    <${Form} class="stack" hidden=${Boolean(prepared)} onSubmit=${review}>
      <div class="filters">${action.fields}</div>
      <${Field} label=${t("Reason")} name="reason" required maxlength="250" pattern=".*\\S.*" />
      <button class="primary">${t("Review")}</button>
    <//>
    ${prepared && html`<div class="effect stack" role="status"><${Facts} items=${prepared.effect} />${prepared.details}</div>`}
    <${Problem} error=${error} />
    <${Notice}>${inDoubt && t("The change may have been made. Sending it again is safe: it is never made twice.")}<//>
    ${prepared && html`
      <div class="actions">
        ${!inDoubt && html`<button ref=${focusOnce} onClick=${() => setState({})}>${t("Back")}</button>`}
        <button class="primary" onClick=${confirm}>${inDoubt ? t("Send again") : t("Confirm")}</button>
      </div>`}`;
}

// On Back, so that a second press of Enter cannot confirm what has not been read.
const focusOnce = (button) => button?.focus();

/** The changes that were sent and never answered, until they are. */
export function Unanswered() {
  const [error, setError] = useState();
  const [waiting, isOpen] = [Object.entries(unanswered.use()), opened.use()];
  const entry = ([id, change]) => html`
    <div class="notice stack" role="alert">
      <b>${change.title}: ${t("The change may have been made. Sending it again is safe: it is never made twice.")}</b>
      <${Facts} items=${change.effect} />
      <div class="actions"><button onClick=${() => send(id, change).then(() => setError(), setError)}>${t("Send again")}</button></div>
    </div>`;
  return !isOpen && html`${waiting.filter(([, { by }]) => by === visitor.get().name).map(entry)}<${Problem} error=${error} />`;
}

export function refuse(message) {
  throw new Failure({ message });
}
